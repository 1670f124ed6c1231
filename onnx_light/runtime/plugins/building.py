"""From a plug-in's file to a library for this CPU, cached by all that it depends on."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from onnx_light.errors import UsageError
from onnx_light.files import cache_dir
from onnx_light.runtime.native import PACKAGE_FOLDER
from onnx_light.runtime.registry import resolve_isa

__all__ = ["COMPILE_SECONDS", "INCLUDE_FOLDER", "is_source", "library_for", "source_id"]

INCLUDE_FOLDER = PACKAGE_FOLDER / "include"
COMPILE_SECONDS = 120.0

_SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx")
_FLAGS = (
    *("-std=c++20", "-O3", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math"),
    *("-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,defs"),
)
# Below the CPU's best, a plug-in gets what --isa leaves to our own kernels.
_CAPPED_FLAGS = {"baseline": (), "avx2": ("-mavx2", "-mfma", "-mf16c")}
_NATIVE_FLAG = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
_LONGEST_MESSAGE = 3000


def is_source(path: Path) -> bool:
    return path.suffix.lower() in _SOURCE_SUFFIXES


def source_id(path: Path) -> str:
    return hashlib.sha256(_read(path)).hexdigest()[:16]


def library_for(path: Path, isa: str | None = None) -> Path:
    """It runs the compiler if need be, and nothing of the plug-in."""
    content = _read(path)
    command = _command(resolve_isa(isa)) if is_source(path) else []
    if not command and not content.startswith(b"\x7fELF"):
        raise UsageError(f"{path.name} is no plug-in. Give a .cpp file, or a shared library.")
    digest = hashlib.sha256(content)
    if command:
        digest.update(f"{command} {_toolchain(tuple(command))}".encode())
    # A library is copied too, since the loader would take a changed file for the one that it has.
    library = cache_dir() / "plugins" / f"{digest.hexdigest()[:32]}.so"
    if library.exists():
        # Like bundles, it expires when it is not used.
        with suppress(OSError):
            os.utime(library)
        return library
    try:
        library.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            # Alone in a folder, so that it cannot depend on a file that would not travel with it.
            made = Path(folder, path.name)
            made.write_bytes(content)
            os.replace(_compile(command, made) if command else made, library)
    except OSError as error:
        raise UsageError(
            f"Cannot build {path.name} in {library.parent}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a writable folder."
        ) from None
    return library


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the plug-in {path}: {error.strerror}.") from None


def _command(isa: str) -> list[str]:
    given = shlex.split(os.environ.get("CXX", ""))
    compiler = given or [name for name in ("c++", "g++", "clang++") if shutil.which(name)][:1]
    if not compiler or not shutil.which(compiler[0]):
        raise UsageError(
            "A .cpp plug-in needs a C++20 compiler on the measuring machine. Install g++, set CXX "
            "to a compiler, or give a .so."
        )
    target = [_NATIVE_FLAG] if isa == resolve_isa(None) else _CAPPED_FLAGS[isa]
    return [*compiler, *_FLAGS, *target]


@cache
def _toolchain(command: tuple[str, ...]) -> str:
    """The compiler, our headers and the CPU, for machines that share a cache folder."""
    compiler = Path(shutil.which(command[0]) or "").resolve()
    headers = [each.read_bytes() for each in sorted(INCLUDE_FOLDER.glob("onnx_light/*"))]
    described = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    cpu = [
        line for line in described if line.startswith(("flags", "Features", "model", "CPU part"))
    ]
    return f"{compiler} {compiler.stat().st_mtime_ns} {headers} {cpu}"


def _compile(command: list[str], source: Path) -> Path:
    library = source.with_name("plugin.so")
    arguments = [f"-I{INCLUDE_FOLDER}", "-x", "c++", f"./{source.name}", "-o", library.name]
    try:
        done = subprocess.run(
            [*command, *arguments],
            cwd=source.parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMPILE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise UsageError(
            f"{source.name} did not compile within {COMPILE_SECONDS:g} s. Build it yourself, and "
            "give the .so."
        ) from None
    if done.returncode:
        raise UsageError(
            f"{source.name} does not compile:\n{done.stderr[:_LONGEST_MESSAGE].rstrip()}"
        )
    return library
