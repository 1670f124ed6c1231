"""What `diagnose` found. Field names are public: `--json` prints them."""

from msgspec import Struct

__all__ = ["DiagnosisReport", "WrongNode"]


class WrongNode(Struct, kw_only=True):
    # A node without a name goes by that of its first output.
    name: str
    op_type: str
    error: str
    output_error: float | None
    # All that it takes to show the fault: more than one where a fusion is wrong.
    nodes: list[str]
    op_types: list[str]


class DiagnosisReport(Struct, kw_only=True):
    case: str
    runtime: str
    against: str
    nodes: int
    first_wrong_node: WrongNode | None
    # Between the two runtimes, over the whole model, when no node is wrong.
    output_error: float | None
    contradicts_expected: bool
    saved: str | None
