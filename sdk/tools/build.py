"""Builds Seam's packages. Each needs Go, and all but the command need a C compiler.

  c        seam.h and the shared library
  java     seam.jar, with the shared library inside                   (needs a JDK)
  android  seam.aar, the same library for C, and seam-android-arm64   (needs a JDK, clang and lld)
  python   the wheel, with the command inside                         (needs pip)
  command  the command, named seam-PLATFORM
  release  all of them for each platform, with checksums.txt

Without --platform, a package is for this machine, and is built with its own C compiler. With it,
the C compiler is Zig's (pip install ziglang), and a Linux library needs glibc 2.28 or later.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import packages
import release
from toolchain import DESKTOPS, BuildError, Platform


def build(package: str, platforms: list[Platform], folder: Path) -> None:
    if package == "release":
        release.build(platforms or [Platform(name) for name in DESKTOPS], folder)
    elif package == "java":
        packages.java(platforms or [Platform.host()], folder)
    elif package == "android" and not platforms:
        packages.android(folder)
    elif package != "android" and len(platforms) <= 1:
        make = {"c": packages.c, "python": packages.python, "command": packages.command}[package]
        make(platforms[0] if platforms else Platform.host(), folder)
    else:
        raise BuildError("android takes no --platform, and only java and release take several")


def main() -> None:
    parser = argparse.ArgumentParser(
        "sdk/build", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("package", choices=["c", "java", "android", "python", "command", "release"])
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--platform",
        action="append",
        default=[],
        choices=[*DESKTOPS, packages.ANDROID.name],
        help="what to build for; java and release take several",
    )
    args = parser.parse_args()
    try:
        if packages.ANDROID.name in args.platform and args.package not in ("c", "command"):
            raise BuildError("only c and command take --platform android-arm64; build android")
        args.output.mkdir(parents=True, exist_ok=True)
        # Files take their places only once all of them are whole.
        with tempfile.TemporaryDirectory(prefix=".seam-", dir=args.output) as draft:
            build(args.package, [Platform(name) for name in args.platform], Path(draft).resolve())
            for made in sorted(Path(draft).iterdir()):
                if made.is_dir():
                    shutil.copytree(made, args.output / made.name, dirs_exist_ok=True)
                else:
                    os.replace(made, args.output / made.name)
                print(args.output / made.name)
    except (BuildError, OSError) as error:
        parser.exit(2, f"sdk/build: {error}\n")
    except subprocess.CalledProcessError as error:
        parser.exit(2, f"sdk/build: {Path(error.cmd[0]).name} failed, as it says above\n")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
