"""Asks Qualcomm's validator and emulator about an ONNX model, in a child process.

The libraries can abort, so a long-lived child for each SoC does the asking, and is restarted when
it dies.
"""

import hashlib
import json
import multiprocessing
import os
import pickle
import re
import sqlite3
import tempfile
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from common import CACHE
from onnx import TensorProto, helper

SOC_MODELS = {"sm8650": 57, "sm8550": 43, "qcm6490": 93, "sm8635": 68, "sm8450": 36, "sm8750": 69}
PROVIDER = "QNNExecutionProvider"

Feeds = dict[str, np.ndarray]


@dataclass
class Answer:
    """What became of a model. The outcome is refused, fails, crash, or ran."""

    outcome: str
    detail: str = ""
    regions: int = 0
    cpu_nodes: list[tuple[str, str]] = field(default_factory=list)  # name and op
    outputs: list[list[np.ndarray]] = field(default_factory=list)  # one list for each feed


@dataclass
class Question:
    model: bytes | Path
    soc: str
    feeds: list[Feeds]
    fallback: bool


def run_on_cpu(model: bytes | Path, feeds: Feeds) -> list[np.ndarray]:
    """The model's plain meaning: ONNX Runtime's CPU result with no optimization."""
    import onnxruntime as ort

    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
    return list(session.run(None, feeds))


def refusal_reasons(folder: Path) -> str:
    reasons = set()
    for trace in folder.glob("*.json"):
        for node in json.loads(trace.read_text()).get("unsupported_nodes", []):
            reasons.add(f"{node.get('op_type')}: {node.get('reason')}")
        trace.unlink()
    return "; ".join(sorted(reasons))


def open_session(question: Question, traces: Path) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_session_config_entry(
        "session.disable_cpu_ep_fallback", str(int(not question.fallback))
    )
    options.add_provider_for_devices(
        [d for d in ort.get_ep_devices() if d.ep_name == PROVIDER],
        {
            "backend_type": "htp",
            "soc_model": str(SOC_MODELS[question.soc]),
            "offload_graph_io_quantization": "0",
            "enable_framework_op_trace": "1",
            "framework_op_trace_dir": str(traces),
        },
    )
    return ort.InferenceSession(question.model, options, enable_fallback=False)


def answer(question: Question, traces: Path) -> Answer:
    try:
        session = open_session(question, traces)
    except Exception as error:  # the runtime's errors share no base class
        refused = re.search("NHWC format|fallback to CPU EP", str(error))
        return Answer(
            "refused" if refused else "fails", f"{refusal_reasons(traces)} | {str(error)[-200:]}"
        )
    parts = session.get_provider_graph_assignment_info()
    on_cpu = [(n.name, n.op_type) for p in parts if p.ep_name != PROVIDER for n in p.get_nodes()]
    regions = sum(p.ep_name == PROVIDER for p in parts)
    reasons = refusal_reasons(traces)
    if on_cpu:
        return Answer("refused", reasons, regions, on_cpu)
    try:
        return Answer("ran", "", regions, [], [list(session.run(None, f)) for f in question.feeds])
    except Exception as error:
        return Answer("fails", f"running: {str(error)[-200:]}", regions)


def smallest_model() -> bytes:
    """A model that every SoC takes."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.INT32, [4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Add", ["x", "x"], ["y"])], "smallest", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return bytes(model.SerializeToString())


def serve(pipe: Connection, soc: str, traces: Path) -> None:
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    import onnxruntime as ort
    import onnxruntime_qnn

    ort.register_execution_provider_library(PROVIDER, onnxruntime_qnn.get_library_path())
    # While one session is open the backend stays loaded, and others open in a fifth of the time.
    _kept = open_session(Question(smallest_model(), soc, [], fallback=False), traces)
    pipe.send(None)
    while True:
        pipe.send(answer(pipe.recv(), traces))


class Validator:
    """The child processes, and a cache of their answers."""

    def __init__(self) -> None:
        from importlib.metadata import version

        CACHE.mkdir(parents=True, exist_ok=True)
        self.cache = sqlite3.connect(
            CACHE / f"qnn-{version('onnxruntime-qnn')}.db", isolation_level=None, timeout=60
        )
        self.cache.execute("pragma synchronous = off")
        self.cache.execute("create table if not exists answers (key primary key, answer)")
        self.traces = tempfile.TemporaryDirectory(prefix="seam-traces-")
        self.children: dict[str, tuple[multiprocessing.process.BaseProcess, Connection]] = {}

    def ask(
        self, model: bytes | Path, soc: str, feeds: list[Feeds], fallback: bool = True
    ) -> Answer:
        """Opens the model for an SoC and, if it is wholly on the HTP, runs each feed."""
        whole = isinstance(model, Path)
        digest = hashlib.sha256(model.read_bytes() if isinstance(model, Path) else model)
        digest.update(f"{soc}{fallback}".encode())
        for feed in feeds:
            for array in feed.values():
                digest.update(array.tobytes())
        key = digest.digest()
        if row := self.cache.execute("select answer from answers where key = ?", [key]).fetchone():
            cached: Answer = pickle.loads(row[0])
            return cached
        got = self.ask_child(Question(model, soc, feeds, fallback), seconds=7200 if whole else 120)
        self.cache.execute("insert or replace into answers values (?, ?)", [key, pickle.dumps(got)])
        return got

    def ask_child(self, question: Question, seconds: float) -> Answer:
        if question.soc not in self.children:
            self.children[question.soc] = self.start(question.soc)
        child, pipe = self.children[question.soc]
        pipe.send(question)
        try:
            if pipe.poll(seconds):
                got: Answer = pipe.recv()
                return got
        except (EOFError, ConnectionResetError):
            child.join()
        child.kill()
        child.join()
        del self.children[question.soc]
        return Answer("crash", f"signal {-(child.exitcode or 0)}")

    def start(self, soc: str) -> tuple[multiprocessing.process.BaseProcess, Connection]:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["__main__", "onnxruntime"])
        ours, theirs = context.Pipe()
        child = context.Process(
            target=serve, args=(theirs, soc, Path(self.traces.name)), daemon=True
        )
        child.start()
        theirs.close()
        try:
            ours.recv()
        except EOFError:
            raise SystemExit(
                "cannot load Qualcomm's provider: pip install onnxruntime-qnn==2.7.0"
            ) from None
        return child, ours
