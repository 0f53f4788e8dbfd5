"""Runs `seam serve` on a free loopback port for the length of a with block."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

from common import seam_binary


@contextlib.contextmanager
def served(model: Path, *flags: str | Path) -> Iterator[str]:
    """Yields the API's base URL. The server must drain and exit 0 when told to end."""
    command = [seam_binary(), "serve", model, "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen([str(w) for w in command], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            if not (greeting := server.stdout.readline().split()):
                raise RuntimeError("seam serve did not start")
            yield greeting[-1]
        finally:
            server.terminate()
    if server.returncode != 0:
        raise RuntimeError(f"seam serve: exit {server.returncode}")
