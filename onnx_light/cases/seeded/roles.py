"""Inputs whose meaning a convention gives: lengths, positions, masks and the knobs of speech."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from onnx_light.cases.seeded.dimensions import size_of
from onnx_light.cases.seeded.sizes import Sizes
from onnx_light.cases.seeded.uses import Shape, Use

__all__ = ["Roles"]

_LENGTHS = re.compile(r"(?:(.*?)_)?(?:seq)?len(?:gth)?s?(?:_k)?")
_POSITIONS = re.compile(r"(decoder_)?(position_ids|positions|cache_position)")
_CONSTANTS = {
    r"(.*_)?(noise_scale|noise_w).*": 0,
    r"speed|(.*_)?length_scale|temperature|(repetition|length)_penalty": 1,
    r"sr|sampl(e|ing)_rate": 16_000,
    # PyTorch marks what is to be ignored; other masks mark what is to be kept.
    r".*key_padding_mask": 0,
}
# VITS takes its noise, length and duration noise as one input. Without noise it can be verified.
_SPEECH_SCALES = 0, 1, 0


class Roles:
    def __init__(self, sizes: Sizes, resolved: Mapping[str, int]) -> None:
        self._dims, self._shapes = sizes.inputs, sizes.shapes(resolved)
        self._past = size_of(sizes.decoder.past, resolved) if sizes.decoder else 0
        self._total = sizes.decoder.total(resolved) if sizes.decoder else None

    def value(self, name: str, dtype: np.dtype, uses: Sequence[Use]) -> np.ndarray | None:
        """None if the input has no known role."""
        shape = self._shapes[name]
        elements = self._elements(name.lower(), shape, dtype, uses)
        return None if elements is None else np.full(shape, elements).astype(dtype)

    def _elements(self, name: str, shape: Shape, dtype: np.dtype, uses: Sequence[Use]) -> object:
        readers = {(use.node.op_type, use.index) for use in uses}
        if name == "use_cache_branch":
            return self._past > 0
        if name == "scales" and shape == (len(_SPEECH_SCALES),):
            return _SPEECH_SCALES
        for pattern, constant in _CONSTANTS.items():
            if re.fullmatch(pattern, name):
                return constant
        if dtype.kind != "i":
            return None
        if _POSITIONS.fullmatch(name) and shape:
            return self._past + np.arange(shape[-1])
        if any(size != 1 for size in shape[1:]):
            return None
        if ("GroupQueryAttention", 5) in readers and (total := self._total or self._length("")):
            return total - 1
        if ("GroupQueryAttention", 6) in readers:
            return self._total or self._length("")
        if named := _LENGTHS.fullmatch(name):
            if self._total is not None and name.startswith(("past", "total")):
                return self._past if name.startswith("past") else self._total
            return self._length(named[1] or "")
        # This is how a padding mask is built from lengths.
        return self._length("") if len(shape) == 1 and ("ReduceMax", 0) in readers else None

    def _length(self, prefix: str) -> int | None:
        """The time axis of the input that the prefix names, or else of the first that has one."""
        batched = [name for name, shape in self._shapes.items() if len(shape) > 1]
        if not batched:
            return None
        name = next((name for name in batched if name.lower().startswith(prefix)), batched[0])
        axes = list(zip(self._dims[name], self._shapes[name], strict=True))[1:]
        return max([size for dim, size in axes if isinstance(dim, str)] or self._shapes[name][1:])
