"""Qualcomm's simulated cost of an ONNX file on the HTP, asked of their compiler without Seam.

Results are kept in the cache by the file's hash, since the simulation is repeatable.
"""

import csv
import functools
import hashlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "judge"))
from common import CACHE

QNN = "QNNExecutionProvider"
SA8775P = 52  # a v73 with 8 MB of VTCM, like the Snapdragon 8 Gen 2
EVENTS = {
    "Simulated (Accelerator exec cycles)": "cycles",
    "Simulated (Accelerator exec time us)": "us",
    "Input Fill": "read",
    "Output Spill": "written",
    "Intermediate Spill": "spill",
    "Intermediate Fill": "fill",
    "Missing Ops (Number of Ops with no Costs associated)": "uncosted_ops",
}


@functools.cache
def runtime() -> Any:
    import onnxruntime as ort  # after common has turned its telemetry off
    import onnxruntime_qnn

    ort.set_default_logger_severity(3)
    ort.register_execution_provider_library(QNN, onnxruntime_qnn.get_library_path())
    return ort


def simulate(model: bytes, soc_model: int = SA8775P) -> dict[str, int]:
    """The figures of EVENTS, summed over the model's HTP graphs, and the count of `cpu_nodes`,
    whose time they leave out."""
    kept = CACHE / "npu-cost" / f"{hashlib.sha256(model).hexdigest()}-{soc_model}.json"
    if not kept.exists():
        figures = compile_once(model, soc_model)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(figures))
    return dict(json.loads(kept.read_text()))


def compile_once(model: bytes, soc_model: int) -> dict[str, int]:
    ort = runtime()
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile.csv")
        provider = {
            "backend_type": "htp",
            "soc_model": str(soc_model),
            "vtcm_mb": "8",
            "offload_graph_io_quantization": "0",
            "htp_graph_finalization_optimization_mode": "3",
            "profiling_level": "basic",
            "profiling_file_path": str(profile),
        }
        options = ort.SessionOptions()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        devices = [d for d in ort.get_ep_devices() if d.ep_name == QNN]
        options.add_provider_for_devices(devices, provider)
        session = ort.InferenceSession(model, options, enable_fallback=0)
        parts = session.get_provider_graph_assignment_info()
        figures = dict.fromkeys(EVENTS.values(), 0)
        figures["cpu_nodes"] = sum(len(p.get_nodes()) for p in parts if p.ep_name != QNN)
        with profile.open() as rows:
            for row in csv.DictReader(rows):
                if row["Message"] and row["Event Identifier"] in EVENTS:
                    figures[EVENTS[row["Event Identifier"]]] += int(row["Time"])
    if not figures["cycles"]:
        raise LookupError(f"Qualcomm's compiler gives no estimate for SoC model {soc_model}")
    return figures
