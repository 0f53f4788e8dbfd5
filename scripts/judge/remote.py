"""Checks --remote through OpenSSH: a real sshd on loopback, with its own keys, settings and port.

The "device" is this machine, reached through a relay that can cut or freeze the connection.
Results must equal those of the same command run here. With the argument `selftest`, Qualcomm's
libraries are copied too, and the selftest runs on their emulator.
"""

import contextlib
import getpass
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from common import Scoreboard, execute, scratch, seam, seam_binary

LOOPBACK = "127.0.0.1"
REMOTE = ["--remote", "ssh:board"]
# This would make a file, or split in two, if a shell read it.
HOSTILE = "-a b'\"$(touch pwned)`touch pwned`;*\\é"
RUN = ["run", "finder.seam", "--input", "picture.npy"]
LONG_BENCH = ["bench", "finder.seam", "--threads", "1", "--duration", "10m"]


def eventually(holds: Callable[[], object], seconds: float = 60) -> bool:
    deadline = time.monotonic() + seconds
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(holds())


class Relay:
    """Carries connections to sshd. It cuts each after `budget` bytes towards the device."""

    def __init__(self, port: int) -> None:
        self.listener = socket.create_server((LOOPBACK, 0))
        self.port = port
        self.budget = sys.maxsize
        self.frozen = False
        self.connections = 0
        self.ends: list[socket.socket] = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            near = self.listener.accept()[0]
            far = socket.create_connection((LOOPBACK, self.port))
            self.connections += 1
            self.ends = [near, far]
            for way in (near, far, self.budget), (far, near, sys.maxsize):
                threading.Thread(target=self.carry, args=way, daemon=True).start()

    def carry(self, source: socket.socket, sink: socket.socket, budget: int) -> None:
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 18)) and (budget := budget - len(data)) > 0:
                if not self.frozen:
                    sink.sendall(data)
        for end in source, sink:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        self.ends[0].shutdown(socket.SHUT_RDWR)

    def freeze(self) -> None:
        self.frozen = True


@contextlib.contextmanager
def board(home: Path, device: Path) -> Iterator[Relay]:
    """Starts sshd, and puts an ssh on the PATH that reads only the settings written here."""
    for key in "host", "user":
        execute("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key)
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    (home / "sshd_config").write_text(
        f"ListenAddress {LOOPBACK}:{port}\nHostKey {home}/host\nPidFile none\n"
        f"AuthorizedKeysFile {home}/user.pub\nAuthenticationMethods publickey\nStrictModes no\n"
        f"AllowUsers {getpass.getuser()}\nPermitUserRC no\nDisableForwarding yes\n"
        f'SetEnv "TMPDIR={device}" HOME={home}\n'
    )
    relay = Relay(port)
    (home / "known_hosts").write_text("board " + (home / "host.pub").read_text())
    (home / "ssh_config").write_text(
        f"Host board\nHostName {LOOPBACK}\nPort {relay.listener.getsockname()[1]}\n"
        f"HostKeyAlias board\nUserKnownHostsFile {home}/known_hosts\nBatchMode yes\n"
        f"IdentityFile {home}/user\nIdentitiesOnly yes\nIdentityAgent none\nRequestTTY force\n"
    )
    ssh = shlex.join([str(shutil.which("ssh")), "-F", str(home / "ssh_config")])
    (home / "ssh").write_text(f'#!/bin/sh\nexec {ssh} "$@"\n')
    (home / "ssh").chmod(0o700)
    os.environ["PATH"] = f"{home}{os.pathsep}{os.environ['PATH']}"
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd demands it of root, and leaves it empty
    log = home / "log"
    log.touch()
    sshd = subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", home / "sshd_config", "-E", log])
    try:
        if not eventually(lambda: "Server listening" in log.read_text(), 20):
            raise RuntimeError(f"sshd did not start: {log.read_text()}")
        yield relay
    finally:
        sshd.terminate()
        sshd.wait()


def start(*args: str) -> "subprocess.Popen[str]":
    """Starts seam in a process group of its own, as a terminal does."""
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [seam_binary(), *args, *REMOTE], stdout=pipe, stderr=pipe, text=True, process_group=0
    )


def check_results(scores: Scoreboard, relay: Relay) -> None:
    shutil.copy("picture.npy", f"./{HOSTILE}.npy")
    output = Path(HOSTILE).absolute()
    run = ["run", "finder.seam", f"--input={HOSTILE}.npy", f"--output-dir={output}", "--json"]
    there = seam(*run, *REMOTE), [f.read_bytes() for f in sorted(output.iterdir())]
    scores.holds("a job is one connection", relay.connections == 1)
    shutil.rmtree(output)
    here = seam(*run), [f.read_bytes() for f in sorted(output.iterdir())]
    scores.holds("run gives the same JSON and files", here == there and len(here[1]) == 2)

    ask = ["run", "tiny.gguf", f"--prompt={HOSTILE}\n$HOME", "--max-tokens", "8", "--json"]
    answers = [json.loads(seam(*ask, *where)) for where in ([], REMOTE)]
    same = all(answers[0][field] == answers[1][field] for field in ("prompt_tokens", "tokens"))
    scores.holds("a prompt arrives as it is", same)

    verify = ["verify", "finder.seam", "--against", "finder.onnx", "--data", "picture.npy"]
    results = [seam(*verify, "--json", *where) for where in ([], REMOTE)]
    scores.holds("verify gives the same", results[0] == results[1])
    gate = start(*verify, "--min-sqnr", "300")
    scores.holds("a missed gate exits 1", "SQNR" in gate.communicate()[1] and gate.returncode == 1)
    timed = seam("bench", "finder.seam", "--duration", "0", *REMOTE)
    scores.holds("bench names the device", "measured on ssh:board" in timed)
    scores.holds("no shell read the user's text", not any(Path("..").rglob("pwned")))


def check_losses(scores: Scoreboard, relay: Relay, device: Path) -> None:
    def check(what: str, job: "subprocess.Popen[str]", status: int, words: str) -> None:
        out, err = job.communicate(timeout=60)
        errors = [line for line in err.splitlines() if not line.startswith("Copying")]
        clear = not out and len(errors) == bool(words) and words in err
        scores.holds(what, job.returncode == status and clear, " ".join(errors))
        relay.budget, relay.frozen = sys.maxsize, False
        scores.holds("  and the device is left clean", eventually(lambda: not os.listdir(device)))

    def running() -> "subprocess.Popen[str]":
        job = start(*LONG_BENCH, "--remote-timeout", "5s")
        eventually(lambda: any(device.glob("*/tmp")))
        return job

    program = seam_binary().stat().st_size
    for what, budget in ("the program", program // 2), ("an input", program + (4 << 20)):
        Path("large.npy").write_bytes(Path("picture.npy").read_bytes() + bytes(16 << 20))
        relay.budget = budget
        job = start(*RUN, "--input", "large.npy", "--output-dir", "lost")
        check(f"a cut while {what} is copied is one error", job, 2, "lost ssh:board")
    scores.holds("neither wrote a file here", not Path("lost").exists())
    job = running()
    relay.cut()
    check("a cut during the run is one error", job, 2, "lost ssh:board")
    job = running()
    relay.freeze()
    check("a device that falls silent is one error", job, 2, "no answer for 5s")
    job = running()
    os.killpg(job.pid, signal.SIGINT)
    check("Ctrl-C ends it", job, 130, "")


def check_selftest(scores: Scoreboard) -> None:
    libraries = ["--remote-libs", sysconfig.get_path("platlib")]
    report = json.loads(seam("selftest", "--json", *libraries, *REMOTE))
    verdicts = {claim["id"]: claim["verdict"] for claim in report["claims"]}
    scores.holds("the copied libraries are used", "seam-remote." in report["qnn"]["backend"])
    held = all(verdicts[name] == "held" for name in ("runtime", "cpu", "probes", "models"))
    details = "; ".join(f"{claim['id']}: {claim['detail']}" for claim in report["claims"])
    scores.holds("the claims hold on the emulator", held, details)
    passed_off = "rates" in report or any(t["on_device"] for t in report["timings"])
    scores.holds("no time counts as a device's", not passed_off and not report["snapdragon"])
    times = [seam("estimate", "finder.seam", "--target", t) for t in ("selftest.yaml", "sm8650")]
    scores.holds("so the target file changes no estimate", times[0] == times[1])


def main() -> None:
    scores, root = Scoreboard(), Path(scratch().name)
    home, device = root / "home", root / "a device"
    home.mkdir()
    device.mkdir()
    seam("demo", "--keep", root / "work")
    os.chdir(root / "work")
    with board(home, device) as relay:
        check_results(scores, relay)
        if "selftest" in sys.argv:
            check_selftest(scores)
        scores.holds("the device is left clean", not os.listdir(device))
        check_losses(scores, relay, device)
    scores.finish()


if __name__ == "__main__":
    main()
