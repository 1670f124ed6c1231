"""Faults in the C++ that neither the compiler nor the linker reports."""

import re
from collections import Counter
from pathlib import Path

NATIVE = Path(__file__).parents[2] / "native"
PRIVATE = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)
DEFINED = re.compile(r"^(?:class|struct) (\w+)(?: : .*)? \{", re.MULTILINE)


def test_no_two_types_share_a_name():
    """The linker would give both the destructor, and the containers, of one."""
    names = Counter(
        name
        for path in (*NATIVE.rglob("*.h"), *NATIVE.rglob("*.cpp"))
        for name in DEFINED.findall(PRIVATE.sub("", path.read_text("utf-8")))
    )
    assert names["Tensor"] == 1
    assert [name for name, count in names.items() if count > 1] == []
