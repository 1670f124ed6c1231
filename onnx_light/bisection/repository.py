"""A private clone of the user's repository, whose own files and refs are only ever read."""

import os
import subprocess
from pathlib import Path

from onnx_light.errors import UsageError
from onnx_light.records.bisection import Finding

__all__ = ["Clone", "outside_git", "resolve_commit"]


def outside_git() -> dict[str, str]:
    """The environment without what a hook sets to point git at the user's repository."""
    local = _git("rev-parse", "--local-env-vars").split()
    return {name: value for name, value in os.environ.items() if name not in local}


def resolve_commit(name: str) -> str:
    _user_repository()
    try:
        return _git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except UsageError:
        raise UsageError(
            f"This repository has no commit {name!r}. Check the name, or run `git fetch`."
        ) from None


class Clone:
    def __init__(self, folder: Path) -> None:
        self._folder, self._variables = folder, outside_git()
        source = _user_repository()
        _git("clone", "--shared", "--no-checkout", "--", source, folder, variables=self._variables)

    def is_ancestor(self, old: str, new: str) -> bool:
        return not self._git("rev-list", "-1", old, f"^{new}")

    def subject(self, commit: str) -> str:
        return self._git("log", "-1", "--no-show-signature", "--format=%s", commit)

    def check_out(self, commit: str, folder: Path) -> None:
        """The folder may have held an earlier checkout, since deleted."""
        self._git("worktree", "prune")
        self._git("worktree", "add", "--detach", folder, commit)

    def start_bisecting(self, good: str, bad: str) -> None:
        self._git("bisect", "start", "--no-checkout", bad, good, "--")

    def proposal(self) -> str:
        return self._git("rev-parse", "BISECT_HEAD")

    def mark(self, commit: str, finding: Finding) -> None:
        # git exits with 2 when only skipped commits are left.
        self._git("bisect", finding, commit, success=(0, 2))

    def candidates(self) -> list[str]:
        """The oldest first."""
        bounds = "refs/bisect/bad", "--not", "--glob=refs/bisect/good-*"
        return self._git("rev-list", "--reverse", "--topo-order", *bounds).split()

    def _git(self, *arguments: str | Path, success: tuple[int, ...] = (0,)) -> str:
        place = "-C", self._folder, "-c", f"core.hooksPath={os.devnull}"
        return _git(*place, *arguments, variables=self._variables, success=success)


def _user_repository() -> str:
    try:
        return os.path.abspath(_git("rev-parse", "--git-common-dir"))
    except UsageError as error:
        raise UsageError(
            f"{error} Run bisect inside the repository that it is to search."
        ) from None


def _git(
    *arguments: str | Path,
    variables: dict[str, str] | None = None,
    success: tuple[int, ...] = (0,),
) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="surrogateescape",
            env=variables,
            check=False,
        )
    except OSError as error:
        raise UsageError(f"Cannot run git: {error.strerror}. Install it.") from None
    if done.returncode not in success:
        raise UsageError(f"git failed: {done.stderr.strip().rstrip('.')}.")
    return done.stdout.strip()
