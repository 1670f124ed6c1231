"""Values for inputs that configure an operator: shapes, axes, counts.

Each rule aims at the output shape that the model declares. Where that is unknown it raises
LookupError, and a neutral value that is valid for any input takes its place.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from onnx_light.cases.seeded.uses import Shape, Use, Uses

__all__ = ["LARGEST_SETTING", "only_configures", "valid_setting"]

# No operator is configured by more elements than twice a rank.
LARGEST_SETTING = 64

_Values: TypeAlias = Sequence[float]
# From a use and the number of elements wanted.
_Rule: TypeAlias = Callable[[Use, int], _Values]


def _all(value: float) -> _Rule:
    return lambda use, count: [value] * count


def _first_axes(use: Use, count: int) -> _Values:
    return range(count)


def _flattened(use: Use, count: int) -> _Values:
    return [-1] + [1] * (count - 1)


def _axes(use: Use, count: int) -> Sequence[int]:
    """The axes that the `axes` attribute names, or else the last `count`."""
    return use.attribute("axes") or range(-count, 0)


def _output_sizes(use: Use, count: int) -> _Values:
    return [use.output_shape()[axis] for axis in _axes(use, count)]


def _input_sizes(use: Use, count: int) -> _Values:
    return [use.shape()[axis] for axis in _axes(use, count)]


def _ratios(use: Use, count: int) -> _Values:
    pairs = zip(_output_sizes(use, count), _input_sizes(use, count), strict=True)
    return [after / before if before else 1 for after, before in pairs]


def _scales(use: Use, count: int) -> _Values:
    # Sizes are rounded down, so a ratio that float32 cannot hold must err upwards.
    return [ratio if ratio % 1 == 0 else ratio * (1 + 1e-6) for ratio in _ratios(use, count)]


def _axes_between(larger: Shape, smaller: Shape, count: int, ones: bool) -> _Values:
    """`count` axes of `larger` that leave `smaller` when they are dropped or set to 1."""
    candidates = [axis for axis, size in enumerate(larger) if size == 1 or not ones]
    for axes in itertools.islice(itertools.combinations(candidates, count), 10_000):
        dropped = tuple(size for axis, size in enumerate(larger) if axis not in axes)
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(larger))
        if smaller in (dropped, kept):
            return axes
    raise LookupError


def _unit_axes(use: Use, count: int) -> _Values:
    return [axis for axis, size in enumerate(use.shape()) if size == 1][:count]


def _changed_axes(use: Use, count: int, axes_input: int) -> list[int]:
    """The axes that a Slice or a Pad works on: the first ones, unless it has an input for them."""
    if not any(use.node.input[axes_input : axes_input + 1]):
        return list(range(count))
    before, after = use.shape(), use.output_shape()
    return sorted(sorted(range(len(before)), key=lambda axis: before[axis] == after[axis])[:count])


def _pads(use: Use, count: int) -> _Values:
    growth = [use.output_shape()[a] - use.shape()[a] for a in _changed_axes(use, count // 2, 3)]
    return [size // 2 for size in growth] + [size - size // 2 for size in growth]


def _split_sizes(use: Use, count: int) -> _Values:
    return [use.output_shape(index)[use.attribute("axis", 0)] for index in range(count)]


def _even_split(use: Use, count: int) -> _Values:
    size = use.shape()[use.attribute("axis", 0)]
    return [max(size // count + (index < size % count), count == 1) for index in range(count)]


def _size_on_axis(default: int) -> _Rule:
    return lambda use, count: [use.output_shape()[use.attribute("axis", default)]]


_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
_WINDOWS = "BlackmanWindow", "HammingWindow", "HannWindow"

# By operator and input position: the rules to try, in order.
_RULES: dict[tuple[str, int], tuple[_Rule, ...]] = {
    ("Reshape", 1): (_output_sizes, _flattened),
    ("Expand", 1): (_output_sizes, _all(1)),
    ("ConstantOfShape", 0): (_output_sizes, _all(2)),
    ("CenterCropPad", 1): (_output_sizes, _input_sizes),
    ("MaxUnpool", 2): (_output_sizes,),
    ("Unpack", 1): (_size_on_axis(-1),),
    ("Tile", 1): (_ratios, _all(1)),
    ("Upsample", 1): (_scales, _all(1)),
    ("Resize", 1): (
        lambda use, count: _scales(use, count) if len(use.node.input) == 2 else [],
        lambda use, count: [0] * (count // 2) + [1] * (count // 2) if use.node.input[2:] else [],
        _all(1),
    ),
    ("Resize", 2): (_scales, _all(1)),
    ("Resize", 3): (_output_sizes, _input_sizes, _all(1)),
    ("AffineGrid", 1): (
        lambda use, count: [use.output_shape()[0], 1, *use.output_shape()[1:-1]],
        lambda use, count: [use.shape()[0]] + [2] * (count - 1),
    ),
    ("Squeeze", 1): (
        lambda use, count: _axes_between(use.shape(), use.output_shape(), count, ones=True),
        _unit_axes,
    ),
    ("Unsqueeze", 1): (
        lambda use, count: _axes_between(use.output_shape(), use.shape(), count, ones=True),
        _first_axes,
    ),
    **{
        (f"Reduce{name}", 1): (
            lambda use, count: _axes_between(use.shape(), use.output_shape(), count, ones=False),
            _first_axes,
        )
        for name in _REDUCTIONS.split()
    },
    ("Slice", 1): (_all(0),),
    ("Slice", 2): (
        lambda use, count: [use.output_shape()[axis] for axis in _changed_axes(use, count, 3)],
        _all(2**31 - 1),
    ),
    ("Slice", 3): (lambda use, count: _changed_axes(use, count, 3), _first_axes),
    ("Slice", 4): (_all(1),),
    ("Pad", 1): (_pads, _all(0)),
    ("Pad", 3): (lambda use, count: _changed_axes(use, count, 3), _first_axes),
    ("Split", 1): (_split_sizes, _even_split),
    ("SplitToSequence", 1): (_even_split, _all(1)),
    ("TopK", 1): (_size_on_axis(-1), _all(1)),
    ("OneHot", 1): (_size_on_axis(-1), _all(2)),
    ("Range", 0): (_all(0),),
    ("Range", 1): (_output_sizes, _all(8)),
    ("Range", 2): (_all(1),),
    ("DFT", 1): (lambda use, count: [use.shape()[-2]],),
    ("DFT", 2): (_all(-2),),
    ("STFT", 1): (_all(8),),
    ("STFT", 3): (lambda use, count: use.shape(2), _all(16)),
    **{(name, 0): (_output_sizes, _all(16)) for name in _WINDOWS},
}


# These decide shapes and axes too, but have no rule.
_OTHER_SETTINGS = {("Col2Im", 1), ("Col2Im", 2), ("CumProd", 1), ("CumSum", 1), ("Loop", 0)}
_OTHER_SETTINGS |= {("MelWeightMatrix", 0), ("MelWeightMatrix", 1)}


def only_configures(uses: Iterable[Use]) -> bool:
    """Whether an input decides shapes or axes, and no operator takes it as data."""
    ends = [use for use in uses if not Uses.carries(use.node, use.index)]
    return (
        bool(ends)
        and all(
            (key := (use.node.op_type, use.index)) in _OTHER_SETTINGS
            # Since it has had three inputs, Resize's second is a region of the data.
            or (key in _RULES and not (key == ("Resize", 1) and use.node.input[2:]))
            for use in ends
        )
    )


def valid_setting(uses: Iterable[Use], shape: Shape) -> _Values | None:
    """The elements for an input of this shape, or None if it configures nothing."""
    count = math.prod(shape)
    for use in uses:
        for rule in _RULES.get((use.node.op_type, use.index), ()):
            try:
                if len(values := rule(use, count)) == count:
                    return values
            except LookupError:
                continue
    return None
