"""Asks Seam about probes through scripts/judge/prober, which saves starting it for each one."""

import base64
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import go_binary, scratch
from probe_graph import DTYPES, Probe
from validator import Answer

# The notes by which --prepare says that it changed the placement.
REPAIRS = ("vendor.refused", "vendor.wrong-values", "vendor.split")


class Seam:
    """Seam for one SoC, with --placement max. Its process is started again if it dies."""

    def __init__(self, soc: str) -> None:
        self.soc = soc
        self.folder = Path(tempfile.mkdtemp(dir=scratch().name))
        self.process: subprocess.Popen[str] | None = None

    def ask(self, probe: Probe, **request: Any) -> Any:
        """The reply, or None if the process dies."""
        path = self.folder / "probe.onnx"
        path.unlink(missing_ok=True)
        path.write_bytes(probe.model.SerializeToString())
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        self.process = self.process or subprocess.Popen(
            [go_binary("prober")], stdin=pipe, stdout=pipe, stderr=quiet, text=True
        )
        assert self.process.stdin and self.process.stdout
        request |= {"path": str(path), "soc": self.soc}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if line := self.process.stdout.readline():
            return json.loads(line)
        self.process.wait()
        self.process = None
        return None

    def check(self, probe: Probe) -> tuple[Any, bytes | None]:
        """The reports as_is and placed with the export's inputs, and the export if there is one."""
        path = self.folder / "export.onnx"
        path.unlink(missing_ok=True)
        reply = self.ask(probe, export=str(path))
        if not reply or not reply["placed"]:
            raise RuntimeError(f"cannot check {probe.name}: {reply and reply['error']}")
        return reply, None if reply["error"] else path.read_bytes()

    def prepare(self, probe: Probe) -> tuple[Any, Answer]:
        """The report after --prepare, and what the result gives on --engine qnn."""
        inputs = {name: base64.b64encode(x.tobytes()).decode() for name, x in probe.feeds.items()}
        reply = self.ask(probe, inputs=inputs)
        if not reply:
            return None, Answer("crash")
        if reply["error"]:
            return reply["placed"], Answer("fails", reply["error"])
        return reply["placed"], Answer("ran", outputs=[[array(t) for t in reply["tensors"]]])


def array(tensor: Any) -> np.ndarray:
    dtype = DTYPES.get(tensor["dtype"]) or DTYPES["q" + tensor["dtype"]]
    data = base64.b64decode(tensor["data"] or "")
    return np.frombuffer(data, dtype).reshape(tensor["shape"] or [])
