"""How a run tells whoever watches it what is going on."""

__all__ = ["Observer"]


class Observer:
    """Hears nothing; the command line overrides it."""

    def begin(self, label: str, total: int) -> None:
        """A stage of `total` tasks begins."""

    def advance(self, *, measured: int = 0, failed: int = 0, skipped: int = 0) -> None:
        """Tasks ended, some of them failed; `skipped` ones were already stored."""

    def end(self) -> None:
        """The stage ended, finished or not."""

    def warn(self, message: str) -> None:
        """The message goes into the report as well."""
