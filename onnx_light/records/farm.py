"""What a run asks of a worker besides its cores, and the code that it sends along."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

__all__ = ["Attachment", "Digest", "Needs", "runtime_key"]

Digest: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9a-f]{16,64}\Z")]


class Attachment(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A file of code that a task runs: an adapter or a plug-in."""

    # The file's own name, without a folder.
    name: str
    digest: Digest
    # Where it lies on this machine. It never crosses a broker: a worker puts in its own.
    path: str | None = None


class Needs(Struct, frozen=True, kw_only=True):
    """Only a worker that offers all of this gets the run's tasks."""

    # Each is a `runtime_key`.
    runtimes: tuple[str, ...] = ("native",)
    attachments: tuple[Attachment, ...] = ()


def runtime_key(name: str, environment: str | None = None) -> str:
    """`python` stands for an environment's bare interpreter, which is all that an adapter asks."""
    return f"{name}@{environment}" if environment else name
