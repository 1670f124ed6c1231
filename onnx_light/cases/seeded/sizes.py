"""A size for every symbolic dimension: the user's, else the graph's, else a usual one."""

import re
from collections.abc import Mapping

import onnx

from onnx_light.cases.protos import required_inputs
from onnx_light.cases.seeded.decoder import find_decoder
from onnx_light.cases.seeded.dimensions import dimensions, size_of, symbolic_dimensions, tensor_type
from onnx_light.cases.seeded.fits import Fits
from onnx_light.cases.seeded.hints import read_hints
from onnx_light.cases.seeded.uses import Shape

__all__ = ["Sizes"]

_DEFAULT_SIZE = 1
# Ours for an axis without a name, tf2onnx's and Paddle2ONNX's. Each is used for one axis only.
_MADE_UP = re.compile(r".*:\d+|unk__\d+|.*DynamicDimension\.\d+")
_TOKEN_TYPES = onnx.TensorProto.INT32, onnx.TensorProto.INT64


class Sizes:
    """It keeps no part of the model, so that many may be held at once."""

    def __init__(self, model: onnx.ModelProto) -> None:
        slots = required_inputs(model.graph)
        self.inputs = {slot.name: dimensions(slot) for slot in slots}
        self.decoder = find_decoder(self.inputs)
        self._symbols = symbolic_dimensions(model.graph)
        self._integers = {s.name for s in slots if tensor_type(s.type).elem_type in _TOKEN_TYPES}
        self._saved = read_hints(model).dims
        self._required: dict[int | str, int] = {}
        self._usual: dict[int | str, int] = {}
        if self._symbols:
            fits = Fits(model.graph)
            for name, dims in self.inputs.items():
                if name not in self._integers:
                    self._required |= _by_dimension(dims, fits.required(name, len(dims)))
                    self._usual |= _by_dimension(dims, fits.usual(name, dims))

    def resolve(self, given: Mapping[str, int]) -> dict[str, int]:
        """All symbols, in the order of their first use."""
        return self._settle(given)[0]

    def guessed(self, given: Mapping[str, int]) -> list[str]:
        """The symbols that nothing decides."""
        decided = self._settle(given)[1]
        return [name for name in self._symbols if name not in decided]

    def shapes(self, sizes: Mapping[str, int]) -> dict[str, Shape]:
        shapes = {
            name: tuple(size_of(dimension, sizes) for dimension in dims)
            for name, dims in self.inputs.items()
        }
        if self.decoder:
            for name in self.decoder.masks:
                shapes[name] = (*shapes[name][:-1], self.decoder.total(sizes))
        return shapes

    def _settle(self, given: Mapping[str, int]) -> tuple[dict[str, int], set[int | str]]:
        # Saved sizes hold together, so they serve only while the user changes none of them.
        saved = self._saved if given.items() <= self._saved.items() else {}
        chosen = saved | self._followers(given) | dict(given)
        known = self._usual | self._required | chosen
        sizes = {name: known.get(name, _DEFAULT_SIZE) for name in self._symbols}
        decided = {*chosen, *self._required}
        if self.decoder:
            decided |= self.decoder.complete(sizes, chosen)
        for name in sizes.keys() - decided:
            # optimum calls the encoder's length `X_out` in a cache, and `X` or `X / 2` elsewhere.
            for source in (each for each in sizes if f"{each.partition(' ')[0]}_out" == name):
                sizes[name] = sizes[source]
                decided.add(name)
        return sizes, decided

    def _followers(self, given: Mapping[str, int]) -> dict[str, int]:
        """Nameless axes follow one that was given: all the batch, and tokens their length."""
        groups: dict[tuple[int, int], list[str]] = {}
        for name, dims in self.inputs.items():
            for axis, symbol in enumerate(dims if len(dims) > 1 else ()):
                along_tokens = name in self._integers and not self.decoder
                if _MADE_UP.fullmatch(str(symbol)) and (axis == 0 or along_tokens):
                    groups.setdefault((axis, axis and len(dims)), []).append(str(symbol))
        return {
            follower: given[leader]
            for group in groups.values()
            for leader in reversed(group)
            if leader in given
            for follower in group
        }


def _by_dimension(dims: list[int | str], by_axis: Mapping[int, int]) -> dict[int | str, int]:
    return {dims[axis]: size for axis, size in by_axis.items() if 0 <= axis < len(dims)}
