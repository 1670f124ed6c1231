"""Operators that ONNX dropped or had not yet adopted, and that onnxruntime runs all the same."""

from onnx import FunctionProto, NodeProto, helper, parser

__all__ = ["retired_function"]

_OPSET = 17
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


def retired_function(node: NodeProto, domain: str, opset: int) -> FunctionProto | None:
    """None for any other node."""
    if domain or opset >= _STANDARD_FROM.get(node.op_type, opset + 1):
        return None
    if node.op_type in _ADOPTED_AS:
        inputs = [f"input_{index}" for index in range(len(node.input))]
        outputs = [name and f"output_{index}" for index, name in enumerate(node.output)]
        adopted = helper.make_node(_ADOPTED_AS[node.op_type], inputs, outputs)
        adopted.attribute.extend(node.attribute)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_function("", node.op_type, inputs, outputs, [adopted], opsets)
    formula = _FORMULAS.get(node.op_type) or _computed_formula(node)
    header = f'<domain: "", opset_import: ["": {_OPSET}]> {node.op_type}'
    return parser.parse_function(header + formula) if formula else None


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
