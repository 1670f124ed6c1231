"""What the selected users' cases contain: operators, symbolic dimensions, files."""

from collections.abc import Sequence

from msgspec.structs import replace

from onnx_light.cases.axes import Sizeable
from onnx_light.cases.bundles import bundle_digest
from onnx_light.cases.corpus.generator import describe_model
from onnx_light.cases.discovery import path_of
from onnx_light.cases.layout import CaseError, data_set_folders, find_model
from onnx_light.cases.protos import kernel_name, parse_model
from onnx_light.cases.seeded.sizes import Sizes
from onnx_light.records.task import CaseRef
from onnx_light.records.wording import some_of

__all__ = ["Inspection"]

_LONGEST_LIST = 20


class Inspection:
    """Completes references one by one. A corrupt case is left to fail as a row."""

    def __init__(self) -> None:
        self.all_readable = True
        self._bare: dict[str, Sizes] = {}

    def inspect(self, ref: CaseRef) -> Sizeable:
        path = path_of(ref)
        try:
            model = parse_model(find_model(path) if path.is_dir() else path)
            has_data = path.is_dir() and data_set_folders(path)
        except CaseError:
            self.all_readable = False
            return Sizeable(replace(ref, bundle=bundle_digest(path, None)))
        operators = {kernel_name(node.domain, node.op_type) for node in model.graph.node}
        ref = replace(
            ref,
            kind="node" if len(model.graph.node) == 1 else "model",
            tag=describe_model(model)[0],
            operators=tuple(sorted(operators)),
            bundle=bundle_digest(path, model),
        )
        if has_data:
            return Sizeable(ref)
        self._bare[ref.name] = Sizes(model)
        return Sizeable(ref, self._bare[ref.name].resolve)

    def warnings(self, points: Sequence[CaseRef]) -> list[str]:
        """Name the sizes that neither the user nor the graph chose."""
        by_size: dict[int, dict[str, None]] = {}
        for ref in points:
            if sizes := self._bare.get(ref.family):
                for name in sizes.guessed(ref.dims):
                    by_size.setdefault(ref.other_dims[name], {})[name] = None
        if not by_size:
            return []
        groups = (f"to {size}: {some_of(names, _LONGEST_LIST)}" for size, names in by_size.items())
        first = next(name for names in by_size.values() for name in names)
        return [
            f"These symbolic dimensions default {'; '.join(groups)}. "
            f"Set each like --dim '{first}=8'."
        ]
