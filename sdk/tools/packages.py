"""Each function writes one of Seam's packages into a folder."""

import io
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from toolchain import ROOT, SDK, Platform, build_command, build_library, jdk, run, zig

ANDROID = Platform("android-arm64")


def zipped(files: dict[str, bytes]) -> bytes:
    """The same files give the same bytes."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, data in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            writer.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def contents(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def c(platform: Platform, folder: Path) -> None:
    build_library(platform, folder)
    shutil.copy(SDK / "c" / "seam.h", folder)


def command(platform: Platform, folder: Path) -> Path:
    return build_command(platform, folder / platform.program(f"seam-{platform.name}"))


def classes() -> dict[str, bytes]:
    """What a jar of the Java API holds. Android's tools read Java 8's class files."""
    with tempfile.TemporaryDirectory(prefix="seam-") as work:
        sources = sorted((SDK / "java").rglob("*.java"))
        options = ["--release", "8", "-encoding", "UTF-8", "-Xlint:-options", "-d", work]
        run(jdk() / "bin" / "javac", *options, *sources)
        return contents(Path(work))


def java(platforms: list[Platform], folder: Path) -> None:
    files = classes() | {
        "META-INF/LICENSE": (ROOT / "LICENSE").read_bytes(),
        "META-INF/MANIFEST.MF": b"Manifest-Version: 1.0\nAutomatic-Module-Name: seam.npu\n",
    }
    with tempfile.TemporaryDirectory(prefix="seam-") as work:
        for platform in platforms:
            library = build_library(platform, Path(work), jni=True)
            files[f"seam/npu/{platform.name}/{library.name}"] = library.read_bytes()
    (folder / "seam.jar").write_bytes(zipped(files))
    (folder / "seam-sources.jar").write_bytes(zipped(contents(SDK / "java")))


def android(folder: Path) -> None:
    api = zipped(classes())
    (folder / "arm64-v8a").mkdir()
    library = build_library(ANDROID, folder / "arm64-v8a", jni=True)
    files = {
        "AndroidManifest.xml": (SDK / "android" / "AndroidManifest.xml").read_bytes(),
        "proguard.txt": (SDK / "android" / "proguard.txt").read_bytes(),
        "LICENSE": (ROOT / "LICENSE").read_bytes(),
        "R.txt": b"",
        "classes.jar": api,
        "jni/arm64-v8a/libseam.so": library.read_bytes(),
    }
    (folder / "seam.aar").write_bytes(zipped(files))
    shutil.copy(SDK / "c" / "seam.h", folder)
    command(ANDROID, folder)


def python(platform: Platform, folder: Path) -> None:
    """The work is done by sdk/python/hatch_build.py, as it is for pip install."""
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", str(folder)]
    print(f"Building the wheel for {platform.name}", file=sys.stderr)
    env = {"SEAM_WHEEL_PLATFORM": ""}
    if not platform.native:
        # Pip's own environment for the build would not have Zig.
        path = f"{Path(zig()).parent}{os.pathsep}{os.environ['PATH']}"
        env = {"SEAM_WHEEL_PLATFORM": platform.name, "PATH": path}
    run(*pip, SDK / "python", env=env)
