"""The range in which an operator needs the elements of an input: indices, divisors, scales."""

from collections.abc import Callable, Iterable, Sequence

from onnx_light.cases.seeded.uses import Use

__all__ = ["Range", "narrowest", "valid_range"]

# Both ends are included.
Range = tuple[float, float]

_POSITIVE: Range = (0.5, 4.0)
_ZERO: Range = (0, 0)
_ONE: Range = (1, 1)
_PROBABILITY: Range = (0.1, 0.9)


def _below(size: int) -> Range:
    return 0, max(size - 1, 0)


def _along_axis(use: Use) -> Range:
    return _below(use.shape()[use.attribute("axis", 0)])


def _coordinates(use: Use) -> Range:
    first = use.attribute("batch_dims", 0)
    return _below(min(use.shape()[first : first + use.shape(1)[-1]], default=1))


def _sequence_length(use: Use) -> Range:
    return (use.shape()[use.attribute("layout", 0)],) * 2


def _table_row(index: int) -> Callable[[Use], Range]:
    return lambda use: _below(use.shape(index)[0])


# By operator and input position. A rule that lacks a shape raises LookupError.
_RULES: dict[tuple[str, int], Range | Callable[[Use], Range]] = {
    ("Gather", 1): _along_axis,
    ("GatherElements", 1): _along_axis,
    ("Scatter", 1): _along_axis,
    ("ScatterElements", 1): _along_axis,
    ("GatherND", 1): _coordinates,
    ("ScatterND", 1): _coordinates,
    ("GatherBlockQuantized", 1): lambda use: _below(use.shape()[use.attribute("gather_axis", 0)]),
    ("ArrayFeatureExtractor", 1): lambda use: _below(use.shape()[-1]),
    ("EmbedLayerNormalization", 0): _table_row(2),
    ("EmbedLayerNormalization", 1): _table_row(4),
    ("GroupedMatMul", 2): _table_row(1),
    ("RotaryEmbedding", 3): _table_row(1),
    ("RoiAlign", 2): _table_row(0),
    ("NegativeLogLikelihoodLoss", 1): lambda use: _below(use.shape()[1]),
    ("SoftmaxCrossEntropyLoss", 1): lambda use: _below(use.shape()[1]),
    ("ReverseSequence", 1): lambda use: (1, use.shape()[use.attribute("time_axis", 0)]),
    ("Attention", 6): lambda use: (use.shape(1)[-2],) * 2,
    **{(name, 4): _sequence_length for name in ("RNN", "GRU", "LSTM")},
    **{(name, 1): (1, 4) for name in ("Div", "Mod")},
    **{(name, 0): _POSITIVE for name in ("Log", "Sqrt", "Reciprocal", "Pow", "ReduceLogSum")},
    **{(name, 0): (-0.9, 0.9) for name in ("Acos", "Asin", "Atanh", "Log1p")},
    **{(name, 1): _ZERO for name in ("CumSum", "CumProd", "SequenceAt", "SequenceErase")},
    **{("QLinearConv", index): _POSITIVE for index in (1, 4, 6)},
    **{("QLinearMatMul", index): _POSITIVE for index in (1, 4, 6)},
    ("Pack", 0): (0, 1),
    ("Acosh", 0): (1, 4),
    ("Pow", 1): (1, 3),
    ("BitShift", 1): (0, 7),
    ("BatchNormalization", 4): _POSITIVE,
    ("QuantizeLinear", 1): _POSITIVE,
    ("DequantizeLinear", 1): _POSITIVE,
    ("Bernoulli", 0): _PROBABILITY,
    ("Dropout", 1): _PROBABILITY,
    ("Dropout", 2): _ZERO,
    ("Clip", 1): (-1, 0),
    ("Clip", 2): (0.5, 1),
    ("NonMaxSuppression", 2): (1, 4),
    ("NonMaxSuppression", 3): _PROBABILITY,
    ("SequenceInsert", 2): _ZERO,
    ("TensorScatter", 2): _ZERO,
    ("MaxUnpool", 1): _ZERO,
    ("Loop", 0): (2, 4),
    ("Loop", 1): _ONE,
}


def valid_range(uses: Iterable[Use]) -> Range | None:
    """The range that suits every use, or None if none of them minds."""
    ranges = []
    for use in uses:
        if rule := _RULES.get((use.node.op_type, use.index)):
            try:
                ranges.append(rule(use) if callable(rule) else rule)
            except LookupError:
                # Whatever the size is, zero is an index into it.
                ranges.append(_ZERO)
    return narrowest(ranges) if ranges else None


def narrowest(ranges: Sequence[Range]) -> Range:
    """What the ranges have in common; the first one if that is nothing."""
    low, high = max(low for low, _ in ranges), min(high for _, high in ranges)
    return (low, high) if low <= high else ranges[0]
