"""Writes the fixtures of this folder with NumPy and onnx themselves."""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

here = Path(__file__).parent
cube = np.arange(24).reshape(2, 3, 4)

np.save(here / "plain.npy", cube.astype("<f4"))
np.save(here / "fortran-big-endian.npy", np.asfortranarray(cube.astype(">i2")))
np.save(here / "objects.npy", np.array([{}], dtype=object))
np.save(here / "records.npy", np.zeros(2, dtype=[("a", "f4"), ("b", "i4")]))
with (here / "version2.npy").open("wb") as file:
    np.lib.format.write_array(file, cube.astype("f2"), version=(2, 0))
np.savez_compressed(
    here / "compressed.npz",
    scalar=np.float64(2.5),
    empty=np.zeros((0, 3), dtype=np.int64),
    flags=np.array([True, False]),
)
(here / "raw.pb").write_bytes(numpy_helper.from_array(cube.astype("f8"), "x").SerializeToString())
listed = helper.make_tensor("x", TensorProto.INT8, cube.shape, cube.ravel())
(here / "listed.pb").write_bytes(listed.SerializeToString())

# Six samples of [2, 2] in each form that changes how they lie in a file, beside arrays of no use.
stack = np.arange(24, dtype="f4").reshape(6, 2, 2)
extras = {"names": np.array(list("abcdef")), "meta": np.array({}), "labels": np.arange(6)}
np.savez(here / "stack.npz", x=stack, allow_pickle=True, **extras)
np.savez_compressed(here / "stack-compressed.npz", x=stack.astype(">f8"), names=extras["names"])
np.savez_compressed(here / "stack-fortran.npz", extras["names"], np.asfortranarray(stack))
