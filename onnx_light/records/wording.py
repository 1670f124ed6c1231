"""Numbers, shapes and users' text, as people read them."""

from collections.abc import Iterable, Mapping

from onnx_light.records.task import Shapes

__all__ = [
    "MISSING",
    "counted",
    "format_bytes",
    "format_change",
    "format_counts",
    "format_estimate",
    "format_interval",
    "format_parameters",
    "format_quantity",
    "format_ratio",
    "format_seconds",
    "format_shapes",
    "printable",
    "some_of",
]

MISSING = "-"

# Part of ordinary writing, though Python does not call them printable.
_SPACES_AND_JOINERS = "\u00a0\u202f\u3000\u200c\u200d"
_TIME_UNITS = ((1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"))


def _three_digits(value: float) -> str:
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds == 0:
        return "0 s"
    for scale, unit in _TIME_UNITS:
        if seconds < 999.5 * scale:
            return f"{_three_digits(seconds / scale)} {unit}"
    return f"{_three_digits(seconds)} s"


def format_bytes(count: int | None) -> str:
    if count is None:
        return MISSING
    for scale, unit in ((2**30, "GiB"), (2**20, "MiB")):
        if count >= scale:
            return f"{count / scale:.4g} {unit}"
    return f"{count / 2**10:.4g} KiB"


def format_quantity(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:,.0f}" if value >= 999.5 else _ratio(value)


def _ratio(ratio: float) -> str:
    return _three_digits(ratio) if ratio >= 0.1 else f"{ratio:.2g}"


def format_ratio(ratio: float | None) -> str:
    return MISSING if ratio is None else f"{_ratio(ratio)}×"


def format_interval(interval: tuple[float, float] | None) -> str:
    """Nothing for a baseline, whose ratio to itself is no estimate."""
    if interval is None or interval == (1, 1):
        return ""
    return f"{_ratio(interval[0])}–{_ratio(interval[1])}"


def format_estimate(ratio: float | None, interval: tuple[float, float] | None) -> str:
    span = format_interval(interval)
    return format_ratio(ratio) + (f" ({span})" if span and ratio else "")


def format_change(ratio: float) -> str:
    return f"{ratio - 1:+z.1%}"


def format_shapes(shapes: Shapes | None) -> str:
    """`x[2,3] y[3]`, with a bar between data sets."""
    return " | ".join(
        " ".join(name + str(shape or []).replace(" ", "") for name, shape in data_set.items())
        for data_set in shapes or ()
    )


def format_parameters(parameters: Mapping[str, int | str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in parameters.items())


def format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Iterable[str], limit: int = 3) -> str:
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - limit:,} more" if len(distinct) > limit else ""
    return ", ".join(distinct[:limit]) + rest


def printable(text: str, keep: str = "") -> str:
    """Spell out whatever a terminal would obey or XML would refuse, except what is in `keep`."""
    if text.isprintable():
        return text
    harmless = _SPACES_AND_JOINERS + keep
    return "".join(c if c.isprintable() or c in harmless else ascii(c)[1:-1] for c in text)
