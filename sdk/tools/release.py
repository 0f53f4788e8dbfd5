"""Builds everything that a release publishes."""

import hashlib
import shutil
import tempfile
from pathlib import Path

import packages
from toolchain import ROOT, Platform, build_command, version


def archive(stage: Path, platform: Platform, suffix: str, folder: Path) -> None:
    for name in ("LICENSE", "README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / name, stage)
    shutil.copytree(ROOT / "docs", stage / "docs")
    stem = f"seam_{version()}_{platform.name.replace('-', '_')}{suffix}"
    shutil.make_archive(str(folder / stem), "zip" if platform.os == "windows" else "gztar", stage)


def build(platforms: list[Platform], folder: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="seam-") as temporary:
        work = Path(temporary)

        def stage(name: str) -> Path:
            (work / name).mkdir()
            return work / name

        android = stage("android")
        packages.android(android)
        shutil.move(android / "seam.aar", folder)
        # The devices' builds of the command go beside each desktop's, to be copied over.
        devices = [
            Path(shutil.copy(android / "seam-android-arm64", work)),
            packages.command(Platform("linux-arm64"), work),
        ]
        (android / "seam-android-arm64").rename(android / "seam")
        archive(android, packages.ANDROID, "", folder)

        for platform in platforms:
            whole = stage(platform.name)
            build_command(platform, whole / platform.program("seam"))
            packages.c(platform, whole)
            for device in devices:
                shutil.copy(device, whole)
            archive(whole, platform, "", folder)
            if platform.os == "linux":
                static = stage(f"{platform.name}-static")
                build_command(platform, static / "seam", static=True)
                archive(static, platform, "_static", folder)
            packages.python(platform, folder)
    packages.java(platforms, folder)
    sums = [f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.name}\n" for f in folder.iterdir()]
    (folder / "checksums.txt").write_text("".join(sorted(sums, key=lambda line: line.split()[1])))
