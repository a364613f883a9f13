"""Reads a model from a file, bytes or memory into a private, well-formed copy with its nodes in order."""

from __future__ import annotations

import copy
import math
import mmap
import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError, EncodeError

from ir_tools import wire
from ir_tools.external_data import ExternalData
from ir_tools.foreign_files import explain_foreign
from ir_tools.graphs import all_graphs, all_nodes
from ir_tools.saving import SerializedModel
from ir_tools.source_files import NO_FILES, SourceFiles
from ir_tools.sparse import densify, has_sparse_tensors
from ir_tools.stored_tensors import WEIGHT_BYTES, FileTensor, external_tensors, replace_tensors
from ir_tools.text_formats import HEAD_BYTES, find_text_format
from ir_tools.wellformed import (
    IMPLIED_DOMAIN,
    MAX_NESTING,
    MalformedModelError,
    bodies,
    check_structure,
    check_tensor,
    root_cause,
)

ModelSource = ir.Model | onnx.ModelProto | bytes | str | os.PathLike[str]

_MOST_AXES_OF_NUMPY = 64

_Slices = dict[int, tuple[int, int]]
"""The offset and length of the values that were left in the file, by the initializer's position."""


class LoadedModel(NamedTuple):
    model: ir.Model
    nbytes: int
    """The size of the source, external data included."""
    sources: SourceFiles = NO_FILES


def load_model(source: ModelSource, *, lazy: bool = False) -> LoadedModel:
    """Reads `source`, which later changes to the result never reach. Raises MalformedModelError.

    External data stays on disk. With `lazy`, so do the weights inside the model's own file, which must
    then stay in place for as long as the model is used.
    """
    if isinstance(source, ir.Model):
        return _copy(source)
    if isinstance(source, onnx.ModelProto):
        return _load_proto(source)
    if isinstance(source, bytes):
        external = ExternalData()
        model = _deserialize(_parse(source)[0], external)
        return _finish(_with_folders(model), len(source), external)
    try:
        return _load_file(Path(source), lazy)
    except MalformedModelError as error:
        raise MalformedModelError(f"{source}: {error}") from None
    except IsADirectoryError:
        raise MalformedModelError(f"{source}: this is a folder. Give the .onnx file inside it") from None
    except (OSError, ValueError) as error:
        raise MalformedModelError(f"{source}: {getattr(error, 'strerror', None) or error}") from None


def _load_file(path: Path, lazy: bool) -> LoadedModel:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if lazy and size and path.is_file():
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                proto, slices = _parse(data, path.suffix, lazy=True)
        else:
            content = file.read()
            size, (proto, slices) = len(content), _parse(content, path.suffix)
    names = {proto.graph.initializer[position].name: where for position, where in slices.items()}
    external = ExternalData(path)
    model = _deserialize(proto, external)
    real_path = path.resolve()
    for name, (offset, length) in names.items():
        value = model.graph.initializers.get(name)
        if value is not None and isinstance(value.const_value, ir.serde.TensorProtoTensor):
            value.const_value = FileTensor(value.const_value, real_path, offset)
            check_tensor(value.const_value)
            if not value.const_value.dtype or value.const_value.nbytes != length:
                raise MalformedModelError(
                    f"tensor {name!r} holds {length:,} bytes, which its shape does not fit"
                )
    return _finish(model, size, external)


def _load_proto(proto: onnx.ModelProto) -> LoadedModel:
    external = ExternalData()
    model = _with_folders(_deserialize(proto, external, shared=True))
    try:
        return _finish(model, proto.ByteSize(), external, shared=True)
    except EncodeError:  # Protobuf cannot measure a message of over 2 GB.
        return _measured(_finish(model, 0, external, shared=True))


def _parse(data: wire.Buffer, suffix: str = "", *, lazy: bool = False) -> tuple[onnx.ModelProto, _Slices]:
    if text_format := find_text_format(data[:HEAD_BYTES], suffix):
        return text_format.read(data[:]), {}
    advice = "this is not an ONNX model"
    try:
        graphs = list(wire.find_fields(data, 0, len(data), wire.MODEL_GRAPH))
        if graphs:
            stripped, slices = (
                _without_weights(data, graphs[0]) if lazy and len(graphs) == 1 else (data[:], {})
            )
            return onnx.ModelProto.FromString(stripped), slices
    except wire.TruncatedError as error:
        # Every writer starts with the IR version, whose tag is 8.
        if data[0] == 8:
            advice = f"the file is cut off or damaged: {error}. Download or export it again"
    except (wire.WireError, DecodeError) as error:
        if "depth" in str(error).lower():
            advice = f"subgraphs are nested more than {MAX_NESTING} deep, which is the limit"
        elif data[0] == 8:
            advice = "the file is damaged. Download or export it again"
    raise MalformedModelError(explain_foreign(data[:HEAD_BYTES]) or advice)


def _without_weights(data: wire.Buffer, graph: wire.Field) -> tuple[bytes, _Slices]:
    slices: _Slices = {}
    pieces: list[bytes] = []
    copied_to = graph.body
    for position, tensor in enumerate(wire.find_fields(data, graph.body, graph.end, wire.GRAPH_INITIALIZER)):
        if tensor.end - tensor.body < WEIGHT_BYTES:
            continue
        raw = list(wire.find_fields(data, tensor.body, tensor.end, wire.TENSOR_RAW_DATA))
        if len(raw) == 1:
            rest = data[tensor.body : raw[0].start] + data[raw[0].end : tensor.end]
            pieces += (
                data[copied_to : tensor.start],
                wire.field_header(wire.GRAPH_INITIALIZER, len(rest)),
                rest,
            )
            slices[position] = raw[0].body, raw[0].end - raw[0].body
            copied_to = tensor.end
    pieces.append(data[copied_to : graph.end])
    header = wire.field_header(wire.MODEL_GRAPH, sum(map(len, pieces)))
    return b"".join([data[: graph.start], header, *pieces, data[graph.end :]]), slices


def _deserialize(proto: onnx.ModelProto, external: ExternalData, *, shared: bool = False) -> ir.Model:
    def read(part: onnx.TensorProto) -> np.ndarray:
        check_tensor(tensor := ir.serde.deserialize_tensor(part))
        return external.adopt(tensor).numpy()

    if not proto.HasField("graph"):
        raise MalformedModelError("the model has no graph")
    try:
        if has_sparse_tensors(proto):
            densify(proto := copy.deepcopy(proto) if shared else proto, read)
        if any(node.op_type == "ZipMap" for node in proto.graph.node):
            _untype_maps((proto := copy.deepcopy(proto) if shared else proto).graph)
        for name, count in Counter(tensor.name for tensor in proto.graph.initializer).items():
            if count > 1:
                raise MalformedModelError(f"initializer {name!r} is defined {count} times")
        return ir.serde.deserialize_model(proto)
    except MalformedModelError:
        raise
    except Exception as error:  # onnx-ir lets any kind of error out.
        cause = root_cause(error)
        raise MalformedModelError(f"the graph is malformed: {' '.join(str(cause).split())[:300]}") from None


def _untype_maps(graph: onnx.GraphProto) -> None:
    """onnx-ir has no type for the sequence of maps that a classifier's ZipMap gives."""
    for value in (*graph.output, *graph.value_info):
        if value.type.sequence_type.elem_type.HasField("map_type"):
            value.ClearField("type")


def _copy(source: ir.Model) -> LoadedModel:
    external = ExternalData()
    # Cloning needs the nodes in order, and sorting them would change the caller's model.
    model = _clone(source) if check_structure(source) else _deserialize(ir.to_proto(source), external)
    return _measured(_finish(_with_folders(model, source), 0, external, shared=True))


def _clone(source: ir.Model) -> ir.Model:
    model = source.clone()
    for body in bodies(model):
        for graph in all_graphs(body):
            for value in (
                *graph.inputs,
                *graph.initializers.values(),
                *(v for n in graph for v in n.outputs),
            ):
                # A clone shares its types with the source, and setting `dtype` changes a type in place.
                value.type = copy.deepcopy(value.type)
    return model


def _with_folders(model: ir.Model, source: ir.Model | None = None) -> ir.Model:
    """Gives each external tensor of a model that has no file the folder to look in.

    ONNX's loaders pass over some tensors of functions, which would be looked for in the working folder.
    Those lie where the main graph's data does.
    """
    source = source or model
    if not (tensors := external_tensors(source)):
        return model
    folders = {tensor.location: tensor.base_dir for tensor in tensors if tensor.base_dir}
    in_graph = external_tensors(source, functions=False)

    def placed(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if not isinstance(tensor, ir.ExternalTensor) or tensor.base_dir:
            return tensor
        if tensor.location not in folders and not in_graph:
            raise MalformedModelError(
                f"a function has the external data {os.fspath(tensor.location)!r}, and nothing says in which "
                "folder. Give the model's path"
            )
        tensor = copy.copy(tensor)
        tensor.base_dir = folders.get(tensor.location) or in_graph[0].base_dir
        return tensor

    replace_tensors(model, placed)
    return model


def _measured(loaded: LoadedModel) -> LoadedModel:
    return loaded._replace(nbytes=SerializedModel(loaded.model).nbytes)


def _finish(model: ir.Model, nbytes: int, external: ExternalData, *, shared: bool = False) -> LoadedModel:
    def adopt(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        check_tensor(tensor)
        tensor = external.adopt(tensor)
        if isinstance(tensor, ir.serde.TensorProtoTensor):
            return _detached(tensor)
        return copy.copy(tensor) if shared else tensor  # Renaming a value renames its tensor too.

    replace_tensors(model, adopt)
    for body in bodies(model):
        if "ai.onnx" in body.opset_imports:
            body.opset_imports.setdefault("", body.opset_imports.pop("ai.onnx"))
    if any(node.domain == IMPLIED_DOMAIN for node in all_nodes(model.graph)):
        model.opset_imports.setdefault(IMPLIED_DOMAIN, 1)
    if not check_structure(model):
        for body in bodies(model):
            body.sort()
    return LoadedModel(model, nbytes + external.nbytes, external.sources)


def _detached(tensor: ir.serde.TensorProtoTensor) -> ir.TensorProtocol:
    """The same values apart from their proto, which is slow to read and has several ways to spell them."""
    name, doc_string, metadata = tensor.name, tensor.doc_string, dict(tensor.metadata_props)
    dtype, shape = tensor.dtype, tensor.shape
    is_plain = dtype.bitwidth >= 8 and len(shape) <= _MOST_AXES_OF_NUMPY
    if is_plain and math.prod(tensor.raw.dims) * dtype.itemsize < WEIGHT_BYTES:
        try:
            array = tensor.numpy()
        except (AssertionError, ValueError):
            raise MalformedModelError(f"tensor {name!r} holds values of another type than its own") from None
        return ir.Tensor(array, dtype, shape=shape, name=name, doc_string=doc_string, metadata_props=metadata)
    return ir.LazyTensor(
        lambda: tensor, dtype, shape, name=name, doc_string=doc_string, metadata_props=metadata
    )
