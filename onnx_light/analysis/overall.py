"""One descriptor's speedup over another."""

from collections.abc import Sequence
from statistics import geometric_mean

from onnx_light.analysis.intervals import Ratio, estimate_ratio
from onnx_light.records.report import Row

__all__ = ["descriptor_speedup"]


def descriptor_speedup(rows: Sequence[Row], cpu_id: str, reference: str) -> Ratio | None:
    """The geometric mean over the cases that both completed on the same data, apart in time."""
    new, old = (
        {(r.name, r.case_hash): r.round_seconds for r in rows if r.cpu_id == side and r.is_timed}
        for side in (cpu_id, reference)
    )
    pairs = [(old[case], rounds) for case, rounds in new.items() if case in old]
    if not pairs:
        return None
    # A round of all cases is one observation, since a machine's mood lasts longer than a case.
    theirs, ours = (
        [geometric_mean(times) for times in zip(*side, strict=False)]
        for side in zip(*pairs, strict=True)
    )
    return estimate_ratio(theirs, ours, paired=False)
