"""Nodes that old models have and today's ONNX lacks, as functions over today's operators.

They are the forms from before opset 7, and the operators that ONNX dropped or had not yet adopted.
onnxruntime runs them all.
"""

from collections.abc import Collection, Sequence

from onnx import FunctionProto, NodeProto, TypeProto, helper, parser

__all__ = ["older_function"]

_OPSET = 17
# Before it, a second input lined up with the first from an axis, and not from the end.
_BROADCASTING_OPSET = 7
_BINARY = {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater"}
_CHANGED_WITH_BROADCASTING = {*_BINARY, "BatchNormalization", "Gemm", "PRelu"}
_DROPPED_WITH_BROADCASTING = {"axis", "broadcast", "consumed_inputs", "is_test"}
# onnxruntime's optimiser writes LayerNormalization into models of any opset.
_ADOPTED_AS = {
    "DynamicSlice": "Slice",
    "LayerNormalization": "LayerNormalization",
    "ThresholdedRelu": "ThresholdedRelu",
}
_STANDARD_FROM = {
    "LayerNormalization": 17,
    "MeanVarianceNormalization": 9,
    "Reshape": 5,
    "ThresholdedRelu": 10,
}
_COEFFICIENTS = """a = Constant<value_float: float = @alpha>()
    b = Constant<value_float: float = @beta>()"""
_SCALED = "s = Constant<value_float: float = @scale>()  scaled = Mul(x, s)"
_FORMULAS = {
    "Affine": f"""<alpha: float = 1.0, beta: float = 0.0>(x) => (y) {{
        {_COEFFICIENTS}  t = Mul(x, a)  y = Add(t, b) }}""",
    "ImageScaler": f"""<scale: float = 1.0, bias: floats = [0.0]>(x) => (y) {{
        {_SCALED}  b = Constant<value_floats: floats = @bias>()
        axes = Constant<value_ints = [1, 2]>()  planes = Unsqueeze(b, axes)
        y = Add(scaled, planes) }}""",
    "ParametricSoftplus": f"""<alpha, beta>(x) => (y) {{
        {_COEFFICIENTS}  t = Mul(x, b)  u = Softplus(t)  y = Mul(u, a) }}""",
    "Reshape": """<shape>(x) => (y) {
        s = Constant<value_ints: ints = @shape>()  y = Reshape(x, s) }""",
    "Scale": f"<scale: float = 1.0>(x) => (scaled) {{ {_SCALED} }}",
    "ScaledTanh": f"""<alpha, beta>(x) => (y) {{
        {_COEFFICIENTS}  t = Mul(x, b)  u = Tanh(t)  y = Mul(u, a) }}""",
}


def older_function(
    node: NodeProto, domain: str, opset: int, input_types: Sequence[TypeProto]
) -> FunctionProto | None:
    """None for any other node, and where the translation needs a rank that is not known."""
    if domain or opset >= _STANDARD_FROM.get(node.op_type, opset + 1):
        return None
    if opset < _BROADCASTING_OPSET and node.op_type in _CHANGED_WITH_BROADCASTING:
        return _with_broadcasting(node, input_types)
    if node.op_type in _ADOPTED_AS:
        return _restated(node, _ADOPTED_AS[node.op_type], _OPSET)
    formula = _FORMULAS.get(node.op_type) or _computed_formula(node)
    header = f'<domain: "", opset_import: ["": {_OPSET}]> {node.op_type}'
    return parser.parse_function(header + formula) if formula else None


def _restated(
    node: NodeProto, op_type: str, opset: int, dropped: Collection[str] = ()
) -> FunctionProto:
    inputs = [f"input_{index}" for index in range(len(node.input))]
    outputs = [name and f"output_{index}" for index, name in enumerate(node.output)]
    restated = helper.make_node(op_type, inputs, outputs)
    restated.attribute.extend(each for each in node.attribute if each.name not in dropped)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_function("", node.op_type, inputs, outputs, [restated], opsets)


def _with_broadcasting(node: NodeProto, types: Sequence[TypeProto]) -> FunctionProto | None:
    integers = {each.name: each.i for each in node.attribute}
    if node.op_type == "BatchNormalization" and not integers.get("is_test"):
        return None
    function = _restated(node, node.op_type, _BROADCASTING_OPSET, _DROPPED_WITH_BROADCASTING)
    # A slope lines up with the channels.
    if (axis := 1 if node.op_type == "PRelu" else integers.get("axis")) is None:
        return function
    if len(types) != 2 or not all(each.tensor_type.HasField("shape") for each in types):
        return None
    rank, second_rank = (len(each.tensor_type.shape.dim) for each in types)
    if not -rank <= axis <= rank:
        return None
    if added := range(second_rank, rank - axis if axis >= 0 else -axis):
        function.node[0].input[1] = "aligned"
        function.node.insert(0, helper.make_node("Unsqueeze", ["input_1"], ["aligned"], axes=added))
    return function


def _computed_formula(node: NodeProto) -> str | None:
    lists = {each.name: each.ints[:] for each in node.attribute}
    flags = {each.name: each.i for each in node.attribute}
    if node.op_type == "Crop" and len(lists.get("border", ())) == 4:
        left, top, right, bottom = lists["border"]
        ends = [-bottom or 2**62, -right or 2**62]
        if len(size := lists.get("scale", ())) == 2:
            ends = [top + size[0], left + size[1]]
        return f"""(x) => (y) {{
            starts = Constant<value_ints = {[top, left]}>()  ends = Constant<value_ints = {ends}>()
            axes = Constant<value_ints = [2, 3]>()  y = Slice(x, starts, ends, axes) }}"""
    if node.op_type == "MeanVarianceNormalization":
        axes = [0, 1, 2, 3] if flags.get("across_channels") else [0, 2, 3]
        if flags.get("normalize_variance", 1):
            return f"(x) => (y) {{ y = MeanVarianceNormalization<axes = {axes}>(x) }}"
        return f"(x) => (y) {{ mean = ReduceMean<axes = {axes}>(x)  y = Sub(x, mean) }}"
    return None
