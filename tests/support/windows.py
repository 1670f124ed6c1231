"""Random sliding windows, and the plainest statement of what each one sees."""

import itertools
from dataclasses import dataclass

import numpy as np

AUTO_PADS = ("NOTSET", "NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
# Just below, at and above each vector length.
WIDTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 50)


@dataclass
class Window:
    size: list
    kernel: list
    strides: list
    dilations: list
    pads: list
    auto_pad: str = "NOTSET"
    ceil_mode: int = 0

    def attributes(self):
        given = {"kernel_shape": self.kernel, "strides": self.strides}
        given |= {"pads": self.pads} if self.auto_pad == "NOTSET" else {"auto_pad": self.auto_pad}
        given |= {"dilations": self.dilations} if max(self.dilations) > 1 else {}
        return given | ({"ceil_mode": 1} if self.ceil_mode else {})

    def positions(self, axis):
        """The input position of each (tap, output); those outside the input are padding."""
        size, stride = self.size[axis], self.strides[axis]
        taps = np.arange(self.kernel[axis]) * self.dilations[axis]
        before, after = self.pads[axis :: len(self.size)]
        if self.auto_pad.startswith("SAME"):
            total = max(0, (size - 1) // stride * stride + taps[-1] + 1 - size)
            before = (total + (self.auto_pad == "SAME_LOWER")) // 2
            after = total - before
        starts = np.arange(-before, size + after - taps[-1], stride)
        last = starts[-1]
        if self.ceil_mode and last + taps[-1] + 1 < size + after:
            starts = np.append(starts, last + stride)
        if self.ceil_mode and starts[-1] >= size:
            starts = starts[:-1]
        return taps[:, None] + starts

    def taps(self, x, fill):
        """What each tap sees of `x` for all outputs: taps x N x C x outputs..."""
        padded = np.pad(x, [(0, 0)] * 2 + [(0, 1)] * len(self.size), constant_values=fill)
        axes = [self.positions(axis) for axis in range(len(self.size))]
        axes = [
            np.where((at >= 0) & (at < n), at, n) for at, n in zip(axes, self.size, strict=True)
        ]
        return np.stack([padded[:, :, *np.ix_(*tap)] for tap in itertools.product(*axes)])


def random_window(rng, *, rank=None, dilates=True, rounds_up=False, wide_pads=False):
    """Unless `wide_pads`, pads are smaller than the kernel, as onnxruntime's pooling demands."""
    rank = rank or rng.choice([1, 2, 2, 2, 3, 4])
    kernel = rng.choice([1, 2, 3, 3, 4, 5] if rank < 3 else [1, 2, 3], rank)
    dilations = rng.choice([1, 1, 1, 2, 3] if dilates else [1], rank)
    strides = rng.choice([1, 1, 2, 2, 3, 4], rank)
    auto_pad = str(rng.choice(AUTO_PADS))
    pads = rng.integers(0, np.tile(kernel + 2 * wide_pads, 2)) * (auto_pad == "NOTSET")
    size = np.array([*rng.integers(1, 12 if rank < 3 else 5, rank - 1), rng.choice(WIDTHS)])
    if not auto_pad.startswith("SAME"):
        size = np.maximum(size, (kernel - 1) * dilations + 1 - pads[:rank] - pads[rank:])
    ceil_mode = int(rounds_up and auto_pad == "NOTSET" and rng.integers(2))
    lists = (each.tolist() for each in (size, kernel, strides, dilations, pads))
    return Window(*lists, auto_pad, ceil_mode)


def square_window(size, kernel, stride=1, pads=None):
    pads = [kernel // 2] * 4 if pads is None else pads
    return Window(list(size), [kernel] * 2, [stride] * 2, [1, 1], list(pads))


def with_specials(rng, x, values=(np.nan, np.inf, -np.inf)):
    x = x.copy()
    x.flat[rng.integers(0, x.size, len(values))] = values
    return x
