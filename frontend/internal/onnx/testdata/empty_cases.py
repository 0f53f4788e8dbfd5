"""Makes models whose tensors have no elements, from each node of the other cases."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper

Arrays = dict[str, np.ndarray]

# ONNX Runtime answers for these, though the standard gives them no meaning.
MEANINGLESS = (
    r"Skip\w+ of 0x3x4 2x|Attention of 0x3x4 2 from|GatherND of 2x3x4 0x"  # batches that differ
    r"|(RoiAlign|DeformConv) of [12]x\dx(\dx)?0|LRN of \dx0"  # pictures without pixels or channels
    r"|Scan of 2x2 2x0x2"  # it gives zeros for the state, and not the first state
)


def probing(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with every tensor as an output."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.output[:]
    names = [name for node in model.graph.node for name in node.output if name]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return probe


def emptied(arrays: Arrays) -> Iterator[Arrays]:
    """Empties an axis of one array: with all axes of its length, with its like, and alone."""
    seen = set()
    for name, chosen in arrays.items():
        for axis, length in enumerate(chosen.shape):
            axes = [
                (k, i) for k, v in arrays.items() for i in range(v.ndim) if v.shape[i] == length
            ]
            for cut in (axes, [(k, i) for k, i in axes if i == axis], [(name, axis)]):
                if tuple(cut) not in seen:
                    seen.add(tuple(cut))
                    yield {
                        k: without(v, [i for of, i in cut if of == k]) for k, v in arrays.items()
                    }


def without(array: np.ndarray, axes: list[int]) -> np.ndarray:
    shape = [0 if axis in axes else length for axis, length in enumerate(array.shape)]
    return np.zeros(shape, array.dtype) if axes else array


def variants(model: onnx.ModelProto, values: Arrays) -> Iterator[tuple[onnx.ModelProto, Arrays]]:
    """Each node alone, with its inputs. `values` holds every tensor of one run."""
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    known = values | weights
    for node in model.graph.node:
        reads = [name for name in node.input if name]
        if not all(name in known for name in (*reads, node.output[0])):
            continue
        constants = [numpy_helper.from_array(weights[k], k) for k in weights if k in reads]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        for inputs in emptied({name: known[name] for name in reads if name not in weights}):
            graph = helper.make_graph([node], "g", [], outputs, constants)
            graph.input.extend(describe(name, array) for name, array in inputs.items())
            yield helper.make_model(graph, ir_version=10, opset_imports=model.opset_import), inputs


def describe(name: str, array: np.ndarray) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)
