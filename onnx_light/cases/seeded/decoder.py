"""A decoder's three lengths: the tokens in its cache, the new ones, and their total."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from onnx_light.cases.seeded.dimensions import size_of, symbols_in

__all__ = ["Decoder", "find_decoder"]

_TOKENS = re.compile(r"(decoder_)?(input_ids|inputs?_embeds|tokens)", re.IGNORECASE)
_MASK = re.compile(r"(decoder_)?(attention|attn)_mask", re.IGNORECASE)
# Keys and values of the encoder's output are cached too, but never grow.
_OWN_CACHE = re.compile(r"past(?!.*(encoder|cross))", re.IGNORECASE)


@dataclass(frozen=True)
class Decoder:
    """Each length is a size, a symbol or a formula."""

    past: int | str
    new: int | str
    # Symbols that stand for the total and for nothing else.
    totals: tuple[str, ...]
    # Inputs whose last axis covers all tokens. Exporters call it `past + 1` or even `sequence`.
    masks: tuple[str, ...]

    def complete(self, sizes: dict[str, int], given: Mapping[str, int]) -> set[str]:
        """Set the lengths that were not given, and name those that follow from others."""
        total = next((given[name] for name in self.totals if name in given), None)
        past, new = (
            length if isinstance(length, str) and length in sizes.keys() - given.keys() else None
            for length in (self.past, self.new)
        )
        derived = set(self.totals)
        if total is not None and past:
            sizes[past] = max(total - size_of(self.new, sizes), 0)
            derived.add(past)
        elif total is not None and new:
            sizes[new] = max(total - size_of(self.past, sizes), 1)
            derived.add(new)
        elif past and size_of(self.new, sizes) > 1:
            # Several tokens at once are a prompt, which nothing precedes.
            sizes[past] = 0
        for name in self.totals:
            sizes[name] = given.get(name, self.total(sizes))
        return derived

    def total(self, sizes: Mapping[str, int]) -> int:
        return size_of(self.past, sizes) + size_of(self.new, sizes)


def find_decoder(inputs: Mapping[str, list[int | str]]) -> Decoder | None:
    """From the names that exporters give to the inputs and their dimensions."""
    symbols = [name for dims in inputs.values() for dim in dims for name in symbols_in(dim)]
    caches = [dims for name, dims in inputs.items() if _OWN_CACHE.match(name) and len(dims) >= 4]
    pasts = [*filter(_OWN_CACHE.match, symbols), *(dims[-2] for dims in caches)]
    tokens = [dims[1] for name, dims in inputs.items() if _TOKENS.fullmatch(name) and len(dims) > 1]
    news = tokens + [name for name in symbols if re.match("seq|new", name, re.IGNORECASE)]
    if not pasts or not news:
        return None
    past, new = pasts[0], news[0]
    masks = {
        name: last
        for name, dims in inputs.items()
        if _MASK.fullmatch(name) and len(dims) > 1 and isinstance(last := dims[-1], str)
    }
    named = (name for name in symbols if name.lower().startswith("total"))
    totals = (name for name in (*named, *masks.values()) if name in symbols)
    own = tuple(dict.fromkeys(name for name in totals if name not in (past, new)))
    return Decoder(past, new, own, tuple(name for name in masks if masks[name] not in own))
