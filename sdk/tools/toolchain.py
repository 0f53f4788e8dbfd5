"""Builds the library and the command for a platform."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SDK = Path(__file__).resolve().parent.parent
ROOT = SDK.parent

# For each platform, what Zig calls it, and the tag of its wheel.
DESKTOPS = {
    "linux-amd64": ("x86_64-linux-gnu.2.28", "manylinux_2_28_x86_64"),
    "linux-arm64": ("aarch64-linux-gnu.2.28", "manylinux_2_28_aarch64"),
    "windows-amd64": ("x86_64-windows-gnu", "win_amd64"),
    "windows-arm64": ("aarch64-windows-gnu", "win_arm64"),
    "darwin-arm64": ("aarch64-macos.12.0", "macosx_12_0_arm64"),
}

EXPORTS = SDK / "c" / "exports.map"
BIONIC = SDK / "android" / "bionic"
BIONIC_HEADERS = """assert.h dlfcn.h errno.h grp.h pthread.h signal.h stdio.h stdlib.h string.h
    time.h unistd.h android/log.h sys/mman.h sys/system_properties.h sys/types.h""".split()

# These take little of a run's time, unless it has a rare op without a kernel. A phone's library has
# them without inlining, which saves 0.6 MB.
COLD_PACKAGES = """
    ./artifacts/... ./backends/adreno/... ./backends/htp/... ./backends/qnn/...
    ./internal/formats/gguffile ./internal/formats/onnxwire ./internal/formats/peft
    ./internal/formats/safetensors ./internal/system/machine ./ir/decompose ./ir/model ./ir/op
    ./ir/option ./ir/pad ./ir/plan ./ir/rewrite ./ir/sentence ./ir/target ./partition/soc
    ./runtime/adapter ./runtime/app ./runtime/budget ./runtime/internal/kvstore ./runtime/llm
    ./runtime/llm/internal/pages ./runtime/llm/internal/reply ./runtime/llm/internal/schema
    ./runtime/llm/template/... ./runtime/media/processor ./runtime/power ./runtime/schedule
    ./runtime/session ./runtime/source ./sdk/c encoding/json fmt
    github.com/dlclark/regexp2/v2/syntax github.com/ebitengine/... go.yaml.in/... math/big net/...
    reflect regexp/... time
""".split()


class BuildError(Exception):
    """What is missing, and how to get it."""


def run(*command: str | Path, env: dict[str, str] | None = None) -> None:
    """Runs a program in the checkout. What it prints goes to standard error."""
    subprocess.run(command, cwd=ROOT, env=os.environ | (env or {}), stdout=2, check=True)


def ask(*command: str | Path) -> str:
    return subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout.strip()


def need(program: str, remedy: str) -> str:
    if found := shutil.which(program):
        return found
    raise BuildError(f"{program} is not on PATH: {remedy}")


def go() -> str:
    return need("go", "install Go 1.26 or later")


def version() -> str:
    """The version of the checkout, in the form that Python's packages need."""
    try:
        described = ask("git", "describe", "--tags", "--long", "--match", "v[0-9]*")
    except (OSError, subprocess.CalledProcessError):
        return "0.0.0.dev0"
    tag, since, _ = described.rsplit("-", 2)
    return tag.removeprefix("v") + ("" if since == "0" else f".post{since}")


@dataclass(frozen=True)
class Platform:
    name: str
    native: bool = False  # it is this machine's, and is built for with this machine's C compiler

    @staticmethod
    def host() -> "Platform":
        return Platform("-".join(ask(go(), "env", "GOHOSTOS", "GOHOSTARCH").split()), native=True)

    @property
    def os(self) -> str:
        return self.name.split("-")[0]

    @property
    def library(self) -> str:
        return {"windows": "seam.dll", "darwin": "libseam.dylib"}.get(self.os, "libseam.so")

    def program(self, name: str) -> str:
        return name + ".exe" if self.os == "windows" else name

    def go_env(self) -> dict[str, str]:
        return {"GOOS": self.os, "GOARCH": self.name.split("-")[1]}


def words(*items: str | Path) -> str:
    """Joins arguments as Go splits CC and the linker's flags."""
    return " ".join(f'"{item}"' if re.search(r"\s", str(item)) else str(item) for item in items)


def jdk() -> Path:
    home = os.environ.get("JAVA_HOME")
    found = Path(
        home or Path(need("javac", "install a JDK, or set JAVA_HOME")).resolve().parents[1]
    )
    if not (found / "include" / "jni.h").exists():
        raise BuildError(f"{found} has no include/jni.h: set JAVA_HOME to a whole JDK")
    return found


def jni_flags() -> list[str]:
    """This machine's headers serve every 64-bit platform."""
    include = jdk() / "include"
    return [f"-I{include}", *(f"-I{header.parent}" for header in include.glob("*/jni_md.h"))]


def clang() -> str:
    """Finds a clang that has lld: the NDK's if there is one, else the newest on PATH."""
    ndk = os.environ.get("ANDROID_NDK_HOME")
    own = Path(ndk).glob("toolchains/llvm/prebuilt/*/bin/clang") if ndk else ()
    for name in [*map(str, own), "clang", *(f"clang-{n}" for n in range(30, 13, -1))]:
        found = shutil.which(name)
        if found and shutil.which(ask(found, "-print-prog-name=ld.lld")):
            return found
    raise BuildError("Android needs clang and lld: install both, or set ANDROID_NDK_HOME")


def android_compiler(folder: Path) -> list[str]:
    """Writes the headers and the empty libraries that stand for Android's, in place of the NDK."""
    for header in BIONIC_HEADERS:
        (folder / header).parent.mkdir(exist_ok=True)
        shutil.copy(BIONIC / "bionic.h", folder / header)
    compiler = [clang(), "--target=aarch64-linux-android28", "-nostdlibinc", f"-isystem{folder}"]
    compiler += [f"-L{folder}", "-nostdlib", "-fuse-ld=lld", "-mno-outline-atomics"]
    compiler += ["-Qunused-arguments", "-Wl,-z,max-page-size=16384"]
    compiler += ["-Wl,--pack-dyn-relocs=android+relr,--use-android-relr-tags"]  # as of Android 9
    lines = [line.split() for line in (BIONIC / "symbols.txt").read_text().splitlines()]
    for library in ("c", "dl", "log"):
        symbols = [symbol for line in lines if line[0] == library for symbol in line[1:]]
        source, name = folder / f"{library}.c", f"lib{library}.so"
        source.write_text(
            "".join(f"void *{s};\n" if s == "stderr" else f"void {s}() {{}}\n" for s in symbols)
        )
        flags = ["-w", "-fno-builtin", "-fPIC", "-shared", f"-Wl,-soname,{name}"]
        run(*compiler, *flags, source, "-o", folder / name)
    return [*compiler, "-lc", "-ldl"]


def zig() -> str:
    package = importlib.util.find_spec("ziglang")
    own = package and package.origin and shutil.which("zig", path=Path(package.origin).parent)
    return own or need("zig", "building for another platform needs it; run `pip install ziglang`")


def apple_stubs(folder: Path) -> list[str]:
    """Go names two libraries of Apple's SDK, and Seam uses no symbol of theirs."""
    framework = "/System/Library/Frameworks/CoreFoundation.framework/Versions/A/CoreFoundation"
    (folder / "CoreFoundation.framework").mkdir()
    for stub, name in [
        ("libresolv.tbd", "/usr/lib/libresolv.9.dylib"),
        ("CoreFoundation.framework/CoreFoundation.tbd", framework),
    ]:
        fields = f"tbd-version: 4\ntargets: [ arm64-macos ]\ninstall-name: '{name}'"
        (folder / stub).write_text(f"--- !tapi-tbd\n{fields}\n...\n")
    return [f"-L{folder}", f"-F{folder}"]


@contextmanager
def c_compiler(platform: Platform) -> Iterator[list[str]]:
    """Yields the command of the C compiler, which is empty for the one that Go would choose."""
    if platform.os == "android":
        with tempfile.TemporaryDirectory(prefix="seam-") as folder:
            yield android_compiler(Path(folder))
    elif not platform.native:
        yield [zig(), "cc", "-target", DESKTOPS[platform.name][0]]
    else:
        if not os.environ.get("CC"):
            need(ask(go(), "env", "CC"), "install a C compiler, or set CC")
        yield []


def go_build(
    platform: Platform, source: str, output: Path, env: dict[str, str], *flags: str, link: str = ""
) -> None:
    print(f"Building {output.name} for {platform.name}", file=sys.stderr)
    command = [go(), "build", "-trimpath", f"-ldflags=-s -w {link}", *flags, "-o", str(output)]
    run(*command, source, env=platform.go_env() | env)


def build_library(platform: Platform, folder: Path, jni: bool = False) -> Path:
    """Builds the shared library, with or without Java's native methods."""
    output = folder / platform.library
    link = {
        "darwin": [f"-Wl,-install_name,@rpath/{output.name}"],
        "windows": [f"-Wl,--out-implib,{output.with_suffix('.lib')}"],
    }.get(platform.os, [f"-Wl,-soname,{output.name}", f"-Wl,--version-script={EXPORTS}"])
    link += ["-Wl,--no-undefined"] if platform.os == "android" else []
    env = {"CGO_ENABLED": "1", "CGO_CFLAGS": words("-O2", *(jni_flags() if jni else []))}
    with c_compiler(platform) as compiler, tempfile.TemporaryDirectory(prefix="seam-") as work:
        env |= {"CC": words(*compiler)} if compiler else {}
        link += apple_stubs(Path(work)) if compiler and platform.os == "darwin" else []
        flags = ["-buildmode=c-shared", "-tags=sdk,jni" if jni else "-tags=sdk"]
        if platform.os == "android":
            flags += [f"-gcflags={package}=-l" for package in COLD_PACKAGES]
        settings = f"-X main.version={version()} '-extldflags={words(*link)}'"
        # Go writes a header of its own beside the library.
        go_build(platform, "./sdk/c", Path(work) / output.name, env, *flags, link=settings)
        shutil.move(Path(work) / output.name, output)
    return output


def build_command(platform: Platform, output: Path, static: bool = False) -> Path:
    """Builds the command. A static one needs no C library, and has no qnn engine."""
    if platform.os != "android":
        tags = ["-tags=noqnn"] if static else []
        go_build(platform, "./cmd/seam", output, {"CGO_ENABLED": "0"}, *tags)
        return output
    # Only a program with cgo can load a library on Android.
    with c_compiler(platform) as compiler, tempfile.TemporaryDirectory(prefix="seam-") as work:
        start = Path(work) / "start.o"
        run(*compiler, "-O2", "-fPIC", "-c", BIONIC / "start.c", "-o", start)
        env = {"CGO_ENABLED": "1", "CGO_CFLAGS": "-O2", "CC": words(*compiler)}
        link = f"'-extldflags={words(start)}'"
        go_build(platform, "./cmd/seam", output, env, "-tags=netgo,osusergo", link=link)
    return output
