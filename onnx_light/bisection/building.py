"""Building one commit into an environment of its own."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import NamedTuple

from onnx_light.bisection.processes import last_lines, run_to_end
from onnx_light.bisection.repository import Clone, outside_git
from onnx_light.errors import UsageError

__all__ = ["BuildError", "Recipe", "build"]


class Recipe(NamedTuple):
    command: str
    seconds: float


class BuildError(UsageError):
    """The user's command failed on a commit."""


def build(clone: Clone, commit: str, recipe: Recipe, folder: Path) -> Path:
    """Return the interpreter. The checkout stays, for an editable install."""
    shutil.rmtree(folder, ignore_errors=True)
    checkout, environment, log = folder / "checkout", folder / "venv", folder / "build.log"
    clone.check_out(commit, checkout)
    try:
        venv.create(environment, symlinks=True, with_pip=True)
    # Debian's venv exits when python3-venv is not installed.
    except (OSError, subprocess.CalledProcessError, SystemExit) as error:
        raise UsageError(
            f"Cannot make an environment in {environment}: {error}. "
            "Check that `python -m venv` works, and that TMPDIR has room."
        ) from None
    python = environment / "bin" / "python"
    variables = outside_git() | {
        "PYTHON": str(python),
        # So that a plain `pip` or `uv pip` does not install into the user's environment.
        "VIRTUAL_ENV": str(environment),
        "PATH": f"{python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
    }
    code = run_to_end(
        ["/bin/sh", "-c", recipe.command],
        variables=variables,
        log=log,
        folder=checkout,
        seconds=recipe.seconds,
    )
    if code != 0:
        cause = f"exited with {code}" if code else f"passed --build-timeout {recipe.seconds:g}"
        raise BuildError(f"--build {cause}.\n{last_lines(log)}".strip())
    _lend_our_packages(environment)
    return python


def _lend_our_packages(environment: Path) -> None:
    """For what the build did not install, such as numpy.

    Only afterwards, or pip would find the commit's own package installed already.
    """
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    ours = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    packages.mkdir(parents=True, exist_ok=True)
    # Such files are read in the order of their names, and the build's own must come first.
    (packages / "~lent.pth").write_text("".join(f"{path}\n" for path in ours), "utf-8")
