"""What a model's operators say about the differences that correct runtimes may show."""

from collections.abc import Iterator

from onnx import GraphProto, ModelProto, NodeProto

from onnx_light.cases import protos

__all__ = [
    "all_graphs",
    "all_nodes",
    "decides",
    "describe_node",
    "is_quantised",
    "is_random",
    "may_narrow_activations",
    "nodes_within",
    "rounds_its_input",
    "rounds_its_output",
]

_RANDOM = frozenset(
    {
        *("Bernoulli", "Multinomial"),
        *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    }
)
_DECIDING = frozenset(
    {
        *("ArgMax", "ArgMin", "Hardmax", "NonMaxSuppression", "TopK"),
        *("Ceil", "Floor", "Round", "Sign"),
    }
)
_DYNAMIC = frozenset({"DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul"})
_QUANTISING = frozenset({"QuantizeLinear", "DynamicQuantizeLinear", "QGemm"})


def nodes_within(node: NodeProto) -> Iterator[NodeProto]:
    """The node, and those of its bodies."""
    return protos.all_nodes([node])


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    for holder in (model.graph, *model.functions):
        yield from protos.all_nodes(holder.node)


def all_graphs(model: ModelProto) -> Iterator[GraphProto]:
    yield model.graph
    for node in all_nodes(model):
        yield from protos.subgraphs(node)


def describe_node(node: NodeProto) -> str:
    if node.name:
        return f"{node.op_type} {node.name!r}"
    return f"The {node.op_type} that makes {node.output[0]!r}"


def is_random(node: NodeProto) -> bool:
    # Dropout's third input turns training on.
    return node.op_type in _RANDOM or (node.op_type == "Dropout" and len(node.input) > 2)


def decides(node: NodeProto) -> bool:
    """A near tie in its input changes its output by far more than rounding."""
    return node.op_type in _DECIDING


def may_narrow_activations(node: NodeProto) -> bool:
    """`accuracy_level` 2 to 4 lets a runtime hold activations in 16 or 8 bits, as it sees fit."""
    return node.op_type == "MatMulNBits" and any(
        each.name == "accuracy_level" and each.i > 1 for each in node.attribute
    )


def rounds_its_input(node: NodeProto) -> bool:
    return node.op_type in _DYNAMIC or may_narrow_activations(node)


def rounds_its_output(node: NodeProto) -> bool:
    return node.op_type in _QUANTISING or node.op_type.startswith("QLinear")


def is_quantised(model: ModelProto) -> bool:
    """Whether activations are rounded to integers, so that one flipped step can spread."""
    return any(rounds_its_input(node) or rounds_its_output(node) for node in all_nodes(model))
