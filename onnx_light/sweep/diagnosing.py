"""`diagnose` from its options to its result: one case, two runtimes, on this machine."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from onnx_light.cases.loading import load_case
from onnx_light.errors import FarmError, UsageError
from onnx_light.measure.engine import open_runtime
from onnx_light.records.diagnosis import DiagnosisReport, WrongNode
from onnx_light.records.task import Runtime
from onnx_light.sweep.runtime_options import inspect_runtime
from onnx_light.sweep.single_case import single_case
from onnx_light.verification.diagnosis import diagnose
from onnx_light.verification.gaps import output_error
from onnx_light.verification.oracle import ORACLE
from onnx_light.verification.reproducer import case_files
from onnx_light.verification.stepwise import Fault

__all__ = ["run_diagnosis"]


class _OutOfTime(BaseException):
    """Not an Exception, which would pass for one node's failure."""


def run_diagnosis(
    text: str,
    dims: Mapping[str, tuple[int, ...]],
    subject: Runtime,
    peer: Runtime,
    *,
    threads: int,
    isa: str | None,
    timeout: float,
    save: Path | None,
) -> DiagnosisReport:
    if save:
        _check_destination(save)
    subject, peer = (inspect_runtime(each, on_farm=False).checked() for each in (subject, peer))
    ref = single_case(text, dims)
    case = load_case(ref)
    with ExitStack() as stack:
        judged = stack.enter_context(open_runtime(subject, threads, isa))
        trusted = [stack.enter_context(open_runtime(each)) for each in _as_oracles(peer)]
        stack.enter_context(_time_limit(timeout))
        try:
            found = diagnose(case, judged, trusted)
        except (FarmError, RuntimeError, ValueError) as error:
            raise UsageError(
                f"{peer.label} cannot run {ref.name}, so there is nothing to compare with: "
                f"{str(error).rstrip('.')}. {case.advice or 'Try another --against.'}"
            ) from None
    return DiagnosisReport(
        case=ref.name,
        runtime=subject.label,
        against=peer.label,
        nodes=found.nodes,
        first_wrong_node=_described(found.fault) if found.fault else None,
        output_error=found.output_error,
        contradicts_expected=found.contradicts_expected,
        saved=str(_save(found.fault, save)) if found.fault and save else None,
    )


def _as_oracles(peer: Runtime) -> list[Runtime]:
    """onnxruntime gets exact integer sums, and a second say with the nodes as they stand."""
    if peer.name != ORACLE:
        return [peer]
    settings: list[dict[str, str]] = [{}, {"graph_optimization_level": "disabled"}]
    return [
        replace(peer, options={"session.x64quantprecision": 1, **each, **peer.options})
        for each in settings
    ]


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise _OutOfTime

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except _OutOfTime:
        raise FarmError(f"Stopped after {seconds:g} s with no answer. Raise --timeout.") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _described(fault: Fault) -> WrongNode:
    return WrongNode(
        name=fault.node.name or fault.node.output[0],
        op_type=fault.node.op_type,
        error=fault.message,
        output_error=output_error(fault.got or [], fault.wanted),
        nodes=[each.name or each.output[0] for each in fault.piece.nodes],
        op_types=[each.op_type for each in fault.piece.nodes],
    )


def _check_destination(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give --save a folder.")
    if (folder / "model.onnx").exists():
        raise UsageError(f"{folder} already holds a model.onnx. Give --save another folder.")


def _save(fault: Fault, folder: Path) -> Path:
    """A folder that holds anything gets a new one inside it, so that nothing is overwritten."""
    try:
        if folder.exists() and any(folder.iterdir()):
            taken = {each.name for each in folder.iterdir()}
            names = (f"wrong_node_{number}" for number in range(1, len(taken) + 2))
            folder /= next(name for name in names if name not in taken)
        for path, content in case_files(fault.piece, fault.wanted):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
    except OSError as error:
        raise FarmError(
            f"{fault.node.op_type} {fault.node.name!r} is wrong, but it cannot be saved in "
            f"{folder}: {error.strerror}. Give --save another folder."
        ) from None
    return folder
