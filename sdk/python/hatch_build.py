"""Builds the shared library and the command into the wheel, from the whole checkout."""

import os
import platform
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
if not (HERE.parents[1] / "go.mod").exists():
    sys.exit(
        "seam-npu is built from a whole checkout of Seam: run `pip install ./sdk/python` there"
    )
sys.path.insert(0, str(HERE.parent / "tools"))

import toolchain  # noqa: E402


def wheel_tag(target: toolchain.Platform) -> str:
    if not target.native:
        return toolchain.DESKTOPS[target.name][1]
    if target.os == "darwin":  # Python itself may be a universal binary
        return f"macosx_12_0_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_")


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if self.target_name != "wheel":
            sys.exit("seam-npu has no source distribution: build a wheel")
        self.work = Path(tempfile.mkdtemp(prefix="seam-"))
        editable = version == "editable"
        try:
            name = os.environ.get("SEAM_WHEEL_PLATFORM")
            target = toolchain.Platform(name) if name else toolchain.Platform.host()
            library = toolchain.build_library(
                target, HERE / "src/seam_npu" if editable else self.work
            )
            command = toolchain.build_command(target, self.work / target.program("seam"))
        except toolchain.BuildError as error:
            shutil.rmtree(self.work)
            sys.exit(f"seam-npu cannot be built: {error}")
        if not editable:
            build_data["force_include"][str(library)] = f"seam_npu/{library.name}"
        build_data["shared_scripts"][str(command)] = command.name
        build_data["extra_metadata"][str(toolchain.ROOT / "LICENSE")] = "LICENSE"
        # The library is loaded by ctypes, so one wheel serves every version of Python.
        build_data.update(pure_python=False, tag=f"py3-none-{wheel_tag(target)}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.work)
