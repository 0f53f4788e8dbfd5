"""Runs one ONNX file on ONNX Runtime and on Seam, with the same arrays in and out."""

import tempfile
from pathlib import Path

import numpy as np
from common import seam_json


def run_on_peer(model: Path, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """ONNX Runtime's outputs, from the graph as it is written."""
    import onnxruntime as ort  # after common has turned its telemetry off

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return list(session.run(None, inputs))


def run_on_seam(file: Path, inputs: dict[str, np.ndarray], *flags: str) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        given = Path(folder) / "inputs.npz"
        np.savez(given, allow_pickle=False, **inputs)
        result = seam_json("run", file, "--input", given, "--output-dir", folder, *flags)
        return [np.load(output["file"]) for output in result["outputs"]]
