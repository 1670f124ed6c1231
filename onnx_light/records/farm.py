"""The code that a run sends along with its tasks."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

__all__ = ["Attachment", "Digest"]

Digest: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9a-f]{16,64}\Z")]


class Attachment(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A file of code that a task runs: an adapter or a plug-in."""

    # The file's own name. It has no folder, so a message cannot point outside the bundle.
    name: Annotated[str, Meta(pattern=r"^(?!\.\.?\Z)[^/\x00]+\Z")]
    digest: Digest
    # Where it lies on this machine. It never crosses a broker: a worker puts in its own.
    path: str | None = None
