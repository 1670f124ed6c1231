"""Operations, bytes and items of a whole case, and of each of its nodes."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import onnx

from onnx_light.cases.case import Case, Value
from onnx_light.cases.protos import subgraphs
from onnx_light.cases.weights import element_bits
from onnx_light.cases.work.flops import node_flops
from onnx_light.cases.work.tracing import Known, Trace, known_of

__all__ = ["Work", "case_work", "step_work"]

_VIEWS = ("Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze")
# By operator, the inputs of which it reads no more elements than it writes.
_READ_IN_PART = {
    **dict.fromkeys(("CenterCropPad", "Compress", "Slice"), (0,)),
    **dict.fromkeys(("Gather", "GatherElements", "GatherND"), (0,)),
    **dict.fromkeys(("EmbedLayerNormalization", "QEmbedLayerNormalization"), (2, 3, 4)),
    "GatherBlockQuantized": (0, 2, 3),
    "GroupQueryAttention": (7, 8),
    "RotaryEmbedding": (1, 2, 3),
}


class Work(NamedTuple):
    """Of one iteration, which runs every data set. Each is None if the shapes do not tell."""

    flops: int | None
    # What any runtime must touch: inputs, weights and outputs, once each.
    bytes: int | None
    # A model's batch size.
    items: int | None


def case_work(case: Case, outputs: Sequence[Sequence[Value] | None] | None = None) -> Work:
    """`outputs` are a run's, by data set; by default the expected ones, if the case has any."""
    results = outputs or [data_set.expected for data_set in case.data_sets]
    works = [
        _work(case.model, data_set.inputs, result or ())
        for data_set, result in zip(case.data_sets, results, strict=True)
    ]
    return Work(*(_total(work[field] for work in works) for field in range(len(Work._fields))))


def step_work(
    trace: Trace, steps: Sequence[Sequence[onnx.NodeProto]]
) -> Iterator[tuple[int | None, int | None]]:
    """The operations and bytes of each group of nodes, if nothing inside it goes to memory."""
    readers = Counter(name for node in trace.nodes for name in node.input)
    quantised = {n.output[0]: n.input[0] for n in trace.nodes if n.op_type == "DequantizeLinear"}
    for nodes in steps:
        inside = Counter(name for node in nodes for name in node.input)
        made = {name for node in nodes for name in node.output if name}
        sizes = {
            name: _bytes(trace.known.get(name))
            for name in made & trace.varying
            if not 0 < readers[name] == inside[name]
        }
        for node in nodes:
            for index, name in enumerate(node.input):
                if name and name not in made:
                    stored = name if name in trace.varying else quantised.get(name, name)
                    sizes[name] = _bytes_of_input(trace, node, index, stored)
        moves = any(node.op_type not in _VIEWS for node in nodes)
        flops = _total(_flops(node, trace) for node in nodes)
        yield (flops, _total(sizes.values()) if moves else 0) if nodes else (None, None)


def _bytes_of_input(trace: Trace, node: onnx.NodeProto, index: int, name: str) -> int | None:
    if index not in _READ_IN_PART.get(node.op_type, ()):
        return _bytes(trace.known.get(name))
    (shape,) = trace.shapes(node.output[:1])
    return None if shape is None else _bytes(trace.known.get(name), math.prod(shape))


def _total(counts: Iterable[int | None]) -> int | None:
    total = 0
    for count in counts:
        if count is None:
            return None
        total += count
    return total


def _work(model: onnx.ModelProto, feeds: Mapping[str, Value], outputs: Sequence[Value]) -> Work:
    names = [output.name for output in model.graph.output]
    values = dict(zip(names, outputs, strict=False)) | dict(feeds)
    trace = Trace(model, values)
    written = [_size(values[n]) if n in values else _bytes(trace.known.get(n)) for n in names]
    return Work(
        flops=_total(_flops(node, trace) for node in trace.nodes),
        bytes=_total([*_bytes_read(trace, feeds), *written]),
        items=_batch(trace, list(feeds), names) if len(trace.nodes) > 1 else None,
    )


def _flops(node: onnx.NodeProto, trace: Trace) -> int | None:
    if trace.varying.isdisjoint(node.output):
        return 0
    return node_flops(node, trace.shapes(node.input), trace.shapes(node.output))


def _bytes(known: Known | None, most_elements: float = math.inf) -> int | None:
    if known is None or known.element_type == onnx.TensorProto.STRING:
        return None
    elements = int(min(math.prod(known.shape), most_elements))
    return -(-elements * element_bits(known.element_type) // 8)


def _size(value: Value) -> int | None:
    if isinstance(value, list):
        return _total(map(_size, value))
    return 0 if value is None else _bytes(known_of(value))


def _bytes_read(trace: Trace, feeds: Mapping[str, Value]) -> list[int | None]:
    """For each input and weight, the most that any one node reads of it."""
    reads: dict[str, list[int | None]] = {}
    for node in trace.nodes:
        # These hold weights of their own, and the data decides which of them are read.
        if any(subgraphs(node)) or node.op_type.startswith(("TreeEnsemble", "SVM")):
            return [None]
        for index, name in enumerate(node.input):
            if node.op_type in ("Shape", "Size") or not (name in feeds or name in trace.weights):
                continue
            is_other = name in feeds and name not in trace.known
            size = _size(feeds[name]) if is_other else _bytes_of_input(trace, node, index, name)
            reads.setdefault(name, []).append(size)
    return [
        None if None in sizes else max(filter(None, sizes), default=0) for sizes in reads.values()
    ]


def _batch(trace: Trace, inputs: Sequence[str], outputs: Sequence[str]) -> int | None:
    """The first input's leading size, if an output has it too: otherwise it may be anything."""
    leading = (shape[0] for shape in trace.shapes(inputs) if shape and len(shape) > 1)
    batch = next(leading, None)
    shapes = [shape for shape in trace.shapes(outputs) if shape]
    return batch if not shapes or any(shape[0] == batch for shape in shapes) else None
