"""A model's costliest steps, as cases of their own at their real shapes."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from onnx import ModelProto, NodeProto

from onnx_light.cases.case import Case
from onnx_light.cases.protos import node_name
from onnx_light.errors import FarmError, UsageError
from onnx_light.records.profile import Step
from onnx_light.runtime.evaluator import Evaluator
from onnx_light.verification.oracle import has_oracle, open_oracle
from onnx_light.verification.pieces import Piece, Wiring
from onnx_light.verification.reproducer import case_files
from onnx_light.verification.sides import Feeds, Run

__all__ = ["Extracted", "extract_steps"]


class Extracted(Struct, kw_only=True):
    path: str
    op_types: list[str]
    nodes: list[str]
    # The model's steps of this operator and these shapes, and their part of its time.
    steps: int
    share: float
    has_expected: bool


def extract_steps(case: Case, folder: Path, count: int, threads: int) -> list[Extracted]:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder} is in use. Give a folder that is new or empty.")
    feeds = case.data_sets[0].inputs
    try:
        steps = Evaluator(case.model, threads).profile(feeds)
    except ValueError as error:
        raise FarmError(f"{case.name} does not run: {error} {case.advice}".strip()) from None
    wiring, total = Wiring(case.model, feeds), sum(step.seconds for step in steps)
    by_name = {node_name(node): node for node in wiring.working(range(len(wiring.nodes)))}
    alike: dict[str, list[Step]] = defaultdict(list)
    # A step in a subgraph has no node here: its inputs exist only while that runs.
    for step in (step for step in steps if by_name.keys() & step.nodes):
        alike[f"{step.op} {step.input_shapes} {step.output_shapes}"].append(step)
    ranked = sorted(alike.values(), key=lambda group: -sum(step.seconds for step in group))
    extracted = []
    for rank, group in enumerate(ranked[:count], 1):
        nodes = _main_nodes([by_name[n] for n in group[0].nodes if n in by_name], group[0].op)
        path = folder / f"{rank:0{len(str(count))}}_{_title(nodes, group[0].op)}"
        extracted.append(
            Extracted(
                path=str(path),
                op_types=[node.op_type for node in nodes],
                nodes=list(map(node_name, nodes)),
                steps=len(group),
                share=sum(step.seconds for step in group) / total if total else 0.0,
                has_expected=_write(_piece(wiring, nodes, feeds), path),
            )
        )
    return extracted


def _main_nodes(nodes: list[NodeProto], op: str) -> list[NodeProto]:
    """The node that a fused step is built around, or all if they only spell an operator out."""
    products = [n for n in nodes if any(word in n.op_type for word in ("Conv", "Gemm", "MatMul"))]
    main = [node for node in nodes if node.op_type == op] or products
    is_quantised = any(node.op_type == "QuantizeLinear" for node in nodes)
    return main if len(main) == 1 and not is_quantised else nodes


def _title(nodes: Sequence[NodeProto], op: str) -> str:
    name = nodes[0].op_type if len(nodes) == 1 else op
    return "".join(filter(str.isalnum, name)).lower()[:64]


def _piece(wiring: Wiring, nodes: Sequence[NodeProto], feeds: Feeds) -> Piece:
    made = [name for node in nodes for name in node.output if name]
    read = {name for each in made for name in wiring.reads[wiring.producer[each]]}
    given = dict(feeds)
    if inputs := [name for name in wiring.computed if name in read and name not in made]:
        before = wiring.piece(inputs, feeds)
        given.update(zip(inputs, _ours(before.model)(before.feeds), strict=True))
    return wiring.piece([name for name in made if name not in read], given)


def _ours(model: ModelProto) -> Run:
    evaluator = Evaluator(model, use_cache=False)
    return lambda feeds: evaluator.run(None, feeds)


def _write(piece: Piece, path: Path) -> bool:
    """Whether it got expected outputs. Our own would check nothing."""
    expected = None
    if has_oracle():
        with suppress(NotImplementedError):
            expected = open_oracle(piece.model)(piece.feeds)
    outputs = expected or _ours(piece.model)(piece.feeds)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as draft:
            for name, content in case_files(piece, outputs, is_trusted=bool(expected)):
                Path(draft, "case", name).parent.mkdir(parents=True, exist_ok=True)
                Path(draft, "case", name).write_bytes(content)
            shutil.move(Path(draft, "case"), path)
    except OSError as error:
        raise FarmError(f"Cannot write {path}: {error.strerror}. Give another folder.") from None
    return bool(expected)
