"""Choosing cases by source, mode and name, without building any of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from re import findall
from typing import Any, NoReturn

from onnx_light.cases.axes import Axis, Sizeable, expand
from onnx_light.cases.corpus.cache import cached_manifest, node_manifest
from onnx_light.cases.corpus.manifest import Manifest
from onnx_light.cases.discovery import discover_cases
from onnx_light.cases.patterns import search_patterns
from onnx_light.errors import TooFewCasesError, UsageError
from onnx_light.records.run import CaseQuery
from onnx_light.records.task import CaseRef
from onnx_light.records.wording import some_of

__all__ = ["Selection", "is_big", "require_cases", "select_cases"]

_SOURCES = ("builtin", "node")
_LONG_NODE_NAME = "test_reduce_log_sum_exp_negative_axes_keepdims_example_expanded"


@dataclass(frozen=True)
class Selection:
    cases: tuple[CaseRef, ...]
    warnings: list[str]

    def listing(self) -> list[dict[str, Any]]:
        """What `--list --json` prints."""
        return [
            {
                "name": ref.name,
                "source": ref.source,
                "kind": ref.kind,
                "operators": list(ref.operators),
                "dims": ref.dims | ref.other_dims,
            }
            for ref in self.cases
        ]


def is_big(name: str) -> bool:
    """The name is what defines it, for a user's case too."""
    return "_big_" in name


def select_cases(query: CaseQuery) -> Selection:
    """Built-in cases, then node cases, each by name; then users' cases in the order given."""
    mode = query.mode
    sources = (query.source,) if query.source else () if query.paths else _SOURCES
    axes = [Axis(*axis) for axis in query.dims.items()]
    if axes and mode == "test" and not query.paths:
        raise UsageError(
            "--dim sizes benchmark cases and your own models. Add --mode benchmark, or --cases."
        )

    offered = _builtin_refs(mode) if "builtin" in sources else []
    if "node" in sources and mode == "test":
        manifest = cached_manifest()
        if manifest is None:
            # A bad pattern is refused now, not after the seconds that generating takes.
            _matching(query, [_LONG_NODE_NAME])
        offered += _node_refs(manifest or node_manifest())
    offered += discover_cases(query.paths, taken={ref.name for ref in offered})

    found, excluded = _matching(query, [ref.name for ref in offered])
    kept = {name for name in found - excluded if query.include_big or not is_big(name)}
    cases = [ref for ref in offered if ref.name in kept]
    if not cases:
        _explain_nothing(query, offered, found, excluded)
    selection = _at_each_point(cases, axes)
    # Whoever named a model may never have heard of the convention.
    left_out = found - excluded - kept
    if big := [ref.name for ref in offered if ref.source == "user" and ref.name in left_out]:
        selection.warnings.append(
            f"Left out for the _big_ in its name: {some_of(big)}. Add --include-big."
        )
    return selection


def _at_each_point(refs: Sequence[CaseRef], axes: Sequence[Axis]) -> Selection:
    if all(ref.source != "user" for ref in refs):
        return Selection(expand([_with_defaults(ref) for ref in refs], axes), [])

    from onnx_light.cases.inspection import Inspection

    users = Inspection()
    cases = [users.inspect(ref) if ref.source == "user" else _with_defaults(ref) for ref in refs]
    points = expand(cases, axes, all_readable=users.all_readable)
    return Selection(points, users.warnings(points))


def _with_defaults(ref: CaseRef) -> Sizeable:
    return Sizeable(ref, lambda given: ref.other_dims | dict(given))


def require_cases(count: int, min_cases: int) -> None:
    """The tripwire before a run: `count` cases were selected."""
    if min_cases < 1:
        raise UsageError(f"--min-cases is {min_cases}. Give 1 or more: an empty run cannot pass.")
    if count < min_cases:
        raise TooFewCasesError(
            f"{count} {'case was' if count == 1 else 'cases were'} selected, below the floor of "
            f"{min_cases} (--min-cases). Probably the corpus is truncated, or --regex, --exclude, "
            "--source or --mode leaves out more than you meant; --list shows the names."
        )


def _builtin_refs(mode: str) -> list[CaseRef]:
    from onnx_light.cases.builtin import builtin_cases

    return [
        CaseRef(
            name=name,
            source="builtin",
            kind=case.kind,
            tag=case.tag,
            operators=tuple(case.operators),
            other_dims=dict(case.dims),
        )
        for name, case in sorted(builtin_cases().items())
        if case.benchmark == (mode == "benchmark")
    ]


def _node_refs(manifest: Manifest) -> list[CaseRef]:
    return [
        CaseRef(name=name, source="node", tag=entry.tag, operators=entry.operators)
        for name, entry in sorted(manifest.cases.items())
    ]


def _matching(query: CaseQuery, names: Sequence[str]) -> tuple[set[str], set[str]]:
    """The names that --regex finds, and those that --exclude finds."""
    patterns = [("--regex", query.regex or ""), ("--exclude", query.exclude or "")]
    found, excluded = search_patterns(patterns, names)
    # An empty --exclude, such as an unset shell variable, drops nothing.
    return set(found), set(excluded) if query.exclude else set()


def _explain_nothing(
    query: CaseQuery, offered: list[CaseRef], found: set[str], excluded: set[str]
) -> NoReturn:
    if found - excluded:
        cause = f"Only big cases match, such as {min(found - excluded)}. Add --include-big."
    elif found:
        cause = f"--exclude '{query.exclude}' drops all {len(found)} that match. Narrow it."
    elif not offered:
        cause = "ONNX's node cases have no benchmark mode. Drop --source node or --mode benchmark."
    else:
        names = [ref.name for ref in offered]
        cause = f"--regex '{query.regex}' matches none of the {len(names)} names. " + (
            _found_elsewhere(query) or _near_names(query.regex or "", names)
        )
    raise TooFewCasesError(f"0 cases were selected, and at least 1 is needed. {cause}")


def _found_elsewhere(query: CaseQuery) -> str:
    """Name the flag that hides what the regex would match. This never builds the node cache."""
    if query.paths:
        return ""
    mode = query.mode
    other_mode = "test" if mode == "benchmark" else "benchmark"
    manifest = cached_manifest()
    for source, wanted_mode, refs in (
        ("builtin", mode, _builtin_refs(mode)),
        ("builtin", other_mode, _builtin_refs(other_mode)),
        ("node", "test", _node_refs(manifest) if manifest else []),
    ):
        if found := _matching(query, [ref.name for ref in refs])[0]:
            flags = [f"--mode {wanted_mode}"] if wanted_mode != mode else []
            if query.source and query.source != source:
                flags.append(f"--source {source}")
            return f"With {' '.join(flags)} it matches {len(found)}, such as {min(found)}."
    return ""


def _near_names(regex: str, names: list[str]) -> str:
    words = "_".join(findall(r"(?<!\\)[^\W_]+", regex)).lower()
    wanted = _bare(words)
    by_bare: dict[str, str] = {}
    for name in names:
        by_bare.setdefault(_bare(name.lower()), name)
    near = sorted((bare for bare in by_bare if wanted and f"_{wanted}" in f"_{bare}"), key=len)[:4]
    near = near or get_close_matches(wanted, by_bare, n=4, cutoff=0.55)
    if not near:
        return f"Names look like {names[0]}; --list shows them all."
    case_note = " Matching is case-sensitive." if words and regex != regex.lower() else ""
    return f"Near names: {', '.join(by_bare[bare] for bare in near)}.{case_note}"


def _bare(name: str) -> str:
    """A name without the parts that most names share, which would make all of them look near."""
    return name.removeprefix("test_").removeprefix("cc_").replace("_benchmark", "")
