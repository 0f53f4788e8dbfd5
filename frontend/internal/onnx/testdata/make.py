"""Writes cases.zip: small models, their inputs, and what ONNX Runtime computes from them.

ONNX's reference evaluator stands in where ONNX Runtime has no kernel or opset, and for the cases
named "reference: ...", on which ONNX Runtime loses digits or ignores an attribute. Also writes
empty.zip.gz, with each node of the cases on tensors without elements, and unknown.onnx, whose ops
nobody implements. Run with onnx 1.24 and onnxruntime 1.32. The modules beside it hold the cases.
"""

import gzip
import io
import os
import pickle
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import microsoft_cases  # noqa: E402, F401
import numpy as np  # noqa: E402
import onnx  # noqa: E402
import onnxruntime  # noqa: E402
import standard_cases  # noqa: E402, F401

# isort: split
import edge_cases  # noqa: E402, F401
from case import CASES, Case  # noqa: E402
from empty_cases import MEANINGLESS, Arrays, describe, probing, variants  # noqa: E402
from onnx import helper, numpy_helper  # noqa: E402
from onnx.reference import ReferenceEvaluator  # noqa: E402

Files = dict[str, bytes]
HERE = Path(__file__).parent
DOMAINS = '"com.microsoft": 1, "ai.onnx.ml": 1, "local": 1'


def build(case: Case) -> onnx.ModelProto:
    """Names that start with y are outputs, and arrays with a capital's name are weights."""
    outputs = ", ".join(dict.fromkeys(re.findall(r"\by\d*\b", case.body)))
    header = f'<ir_version: 10, opset_import: ["": {case.opset}, {DOMAINS}]>'
    body = case.body.replace("ms.", "com.microsoft.").replace(";", "\n")
    model = onnx.parser.parse_model(f"{header} g () => ({outputs}) {{ {body} }} {case.functions}")
    for name, array in case.arrays.items():
        if name[0].isupper():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            model.graph.input.append(describe(name, array))
    return model


def run(model: onnx.ModelProto, inputs: Arrays) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs))


def run_apart(model: onnx.ModelProto, inputs: Arrays) -> list[np.ndarray] | None:
    """None if ONNX Runtime refuses the inputs or crashes, as it does on some empty tensors."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with open(writer, "wb") as pipe:
                pickle.dump(run(model, inputs), pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return list(pickle.loads(answer)) if answer else None


def refer(model: onnx.ModelProto, inputs: Arrays) -> list[np.ndarray]:
    return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, inputs)]


def files(
    name: str, model: onnx.ModelProto, inputs: Arrays, outputs: list[np.ndarray], tolerance: float
) -> Files:
    helper.set_model_props(model, {"tolerance": str(tolerance)})
    found = {f"{name}/model.onnx": model.SerializeToString()}
    for kind, arrays in (("input", list(inputs.values())), ("output", outputs)):
        for i, array in enumerate(arrays):
            tensor = numpy_helper.from_array(np.asarray(array))
            found[f"{name}/{kind}_{i}.pb"] = tensor.SerializeToString()
    return found


def inputs_of(case: Case) -> Arrays:
    return {name: array for name, array in case.arrays.items() if not name[0].isupper()}


def whole_cases() -> Iterator[Files]:
    for case in CASES:
        model, inputs = build(case), inputs_of(case)
        outputs = None if case.name.startswith("reference") else run_apart(model, inputs)
        if outputs is None:
            print("from the reference evaluator:", case.name)
            outputs = refer(model, inputs)
        yield files(case.name, model, inputs, outputs, case.tolerance)


def empty_cases() -> Iterator[Files]:
    seen = set()
    for case in CASES:
        probe, inputs = probing(build(case)), inputs_of(case)
        names = [output.name for output in probe.graph.output]
        results = zip(names, run_apart(probe, inputs) or [], strict=False)
        values = inputs | {name: v for name, v in results if isinstance(v, np.ndarray)}
        for model, arrays in variants(probe, values):
            node, shapes = model.graph.node[0], [array.shape for array in arrays.values()]
            spelt = " ".join("x".join(map(str, shape)) for shape in shapes)
            name = f"{node.op_type} of {spelt} from {case.name}"
            key = (node.domain, node.op_type, str([[n == 0 for n in shape] for shape in shapes]))
            if key not in seen and not re.match(MEANINGLESS, name):
                seen.add(key)
                if (outputs := run_apart(model, arrays)) is not None:
                    yield files(name, model, arrays, outputs, max(case.tolerance, 1e-5))


def archive(cases: Iterator[Files], compression: int) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as folder:
        for case_files in cases:
            for name, data in case_files.items():
                folder.writestr(zipfile.ZipInfo(name), data, compression)
    return packed.getvalue()


def main() -> None:
    (HERE / "cases.zip").write_bytes(archive(whole_cases(), zipfile.ZIP_DEFLATED))
    # These are many and alike, so they are compressed as one.
    packed = archive(empty_cases(), zipfile.ZIP_STORED)
    (HERE / "empty.zip.gz").write_bytes(gzip.compress(packed, mtime=0))

    steps = "a = acme.Warp(x); b = Relu(a); c = acme.Warp(b); y = acme.Blend(b, c)"
    unknown = build(Case("", steps, {"x": np.zeros((1, 4), np.float32)}, 21, 0, ""))
    unknown.opset_import.append(helper.make_opsetid("acme", 1))
    onnx.save(unknown, HERE / "unknown.onnx")


if __name__ == "__main__":
    main()
