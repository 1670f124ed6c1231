"""Users' kernels: what they declare, and what became of them in a run."""

from msgspec import Struct

__all__ = ["BUILT_IN", "IMPLEMENTATION", "PluginKernel", "PluginSummary", "tuning_name"]

# The implementation that our own kernels have, and the parameter that chooses among them.
BUILT_IN = "portable"
IMPLEMENTATION = "implementation"


def tuning_name(kernel: str, implementation: str, source: str | None = None) -> str:
    """What a kernel's tuning values go by. With `source`, they hold for that version alone."""
    if implementation == BUILT_IN:
        return kernel
    return "@".join(filter(None, (kernel, implementation.lower(), source)))


class PluginKernel(Struct, frozen=True, kw_only=True):
    kernel: str
    domain: str
    op_type: str
    implementation: str
    first_opset: int
    last_opset: int
    key_input: int
    element_types: tuple[str, ...]
    # Each one's default, minimum and maximum.
    parameters: dict[str, tuple[int, int, int]]
    # A hash of the plug-in's file.
    source: str


class PluginSummary(Struct, kw_only=True):
    files: list[str]
    # Over the cases, each counted once. Null if the runtime cannot tell.
    nodes: int | None
    cases: int
    # The further cases of their operators on which they ran and were right.
    vetted_cases: int
