"""Asks QNN's System API what a context binary was compiled for.

The structures are the leading fields of those in QnnSystemContext.h and QnnHtpSystemContext.h.
"""

import ctypes
import functools
from ctypes import POINTER, Structure, byref, c_char_p, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Version = c_uint32 * 3


def structure(**fields: Any) -> Any:
    return type("Structure", (Structure,), {"_fields_": list(fields.items())})


TensorList = structure(count=c_uint32, tensors=c_void_p)
GraphBlob = structure(version=c_uint32, spill=c_uint64, vtcm_mib=c_uint32, level=c_uint32)
Graph = structure(
    version=c_uint32,
    name=c_char_p,
    tensors=TensorList * 3,
    blob_size=c_uint32,
    blob=POINTER(GraphBlob),
    ops=c_uint32 * 2,
)
BinaryV3 = structure(
    backend=c_uint32,
    build=c_char_p,
    api_versions=Version * 2,
    soc_version=c_char_p,
    blob_version=Version,
    blob_size=c_uint64,
    tensors=TensorList,
    graph_count=c_uint32,
    graphs=POINTER(Graph),
    platform=c_void_p,
    metadata_size=c_uint32,
    metadata=POINTER(structure(version=c_uint32, arch=c_uint32)),
    soc_model=c_uint32,
)
Binary = structure(version=c_uint32, v3=BinaryV3)
Interface = structure(
    backend=c_uint32,
    name=c_char_p,
    version=Version,
    create=ctypes.CFUNCTYPE(c_uint64, c_void_p),
    get_binary_info=ctypes.CFUNCTYPE(c_uint64, c_void_p, c_char_p, c_uint64, c_void_p, c_void_p),
    get_metadata=c_void_p,
    free=ctypes.CFUNCTYPE(c_uint64, c_void_p),
)


@dataclass
class Context:
    soc_model: int
    arch: int
    # One for each graph.
    vtcm_mib: list[int]
    levels: list[int]


@functools.cache
def interface() -> Any:
    import onnxruntime_qnn

    library = ctypes.CDLL(str(Path(onnxruntime_qnn.get_library_path()).parent / "libQnnSystem.so"))
    providers, count = POINTER(POINTER(Interface))(), c_uint32()
    if library.QnnSystemInterface_getProviders(byref(providers), byref(count)) or not count.value:
        raise RuntimeError("QNN's System library offers no interface")
    return providers[0][0]


def describe(binary: bytes) -> Context:
    api, handle, info, size = interface(), c_void_p(), POINTER(Binary)(), c_uint64()
    if api.create(byref(handle)):
        raise RuntimeError("QNN's System library does not start")
    try:
        failed = api.get_binary_info(handle, binary, len(binary), byref(info), byref(size))
        if failed or info[0].version != 3:
            raise RuntimeError("QNN's System library gives no description of version 3")
        found = info[0].v3
        graphs = found.graphs[: found.graph_count]
        if any(graph.version != 3 or graph.blob[0].version != 1 for graph in graphs):
            raise RuntimeError("QNN's System library describes graphs in an unknown version")
        blobs = [graph.blob[0] for graph in graphs]
        # The compiler's own default is stated in bytes.
        sizes = [blob.vtcm_mib >> 20 or blob.vtcm_mib for blob in blobs]
        levels = [blob.level for blob in blobs]
        return Context(found.soc_model, found.metadata[0].arch, sizes, levels)
    finally:
        api.free(handle)
