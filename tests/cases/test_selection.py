from concurrent.futures import ThreadPoolExecutor

import pytest

from onnx_light.cases.corpus import FULL_CORPUS_FLOOR
from onnx_light.cases.known_failures import read_known_failures
from onnx_light.cases.patterns import search_patterns
from onnx_light.cases.selection import select_cases
from onnx_light.errors import TooFewCasesError, UsageError
from onnx_light.records.run import CaseQuery, KnownFailure
from onnx_light.sweep.keywords import read_options


def names(**query):
    return [case.name for case in select_cases(read_options(query, on_farm=False).query).cases]


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield
    assert not (tmp_path / "cache").exists(), "the node cache was built"


def test_both_sources_are_selected_by_default_in_a_stable_order():
    builtin, node = names(source="builtin"), names(source=" Node ")
    assert names() == sorted(builtin) + sorted(node)
    assert "test_cc_abs" in builtin and "test_abs" in node and len(node) >= FULL_CORPUS_FLOOR


def test_the_regex_is_searched_and_exclude_drops_names():
    assert names(regex="_abs$") == ["test_cc_abs", "test_abs"]
    assert names(regex="_abs$", exclude="_cc_") == ["test_abs"]
    assert names(regex="_abs$", exclude="") == names(regex="_abs$")


def test_node_cases_carry_their_operators_and_domain():
    (case,) = select_cases(CaseQuery(regex="^test_ai_onnx_ml_binarizer$")).cases
    assert (case.kind, case.tag, case.operators) == ("node", "ai.onnx.ml", ("Binarizer",))


def test_benchmark_mode_and_big_cases_never_touch_the_node_cache(cold_cache):
    usual, with_big = names(mode="benchmark"), names(mode="benchmark", include_big=True)
    assert all("_benchmark" in name and "_big_" not in name for name in usual)
    assert {name for name in with_big if "_big_" in name} == set(with_big) - set(usual) != set()
    assert not any("_benchmark" in name for name in names(source="builtin"))


def test_a_users_model_is_not_left_out_for_its_name_in_silence(tmp_path):
    for name in ("bert_big_v2", "bert"):
        (tmp_path / f"{name}.onnx").touch()
    selection = select_cases(CaseQuery(paths=(str(tmp_path),)))
    assert [case.name for case in selection.cases] == ["bert"]
    assert "bert_big_v2. Add --include-big" in selection.warnings[0]
    assert not select_cases(CaseQuery(paths=(str(tmp_path),), exclude="v2")).warnings


def test_patterns_are_ecmascript_and_not_python():
    patterns = [r"(?<twice>b)\k<twice>", r"a[^]c", r"(?<=a+)c", r"^\d$"]
    found = search_patterns([("", p) for p in patterns], ["abb", "aac", "\u0661", "1"])
    assert found == [["abb"], ["aac"], ["aac"], ["1"]]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"regex": "*not*"}, "write '.*not.*'"),
        ({"regex": "(abs"}, "--regex '(abs' is not an ECMAScript"),
        ({"exclude": "(?P<x>a)"}, "--exclude"),
        ({"source": "nodes"}, "--source nodes is not valid. Give builtin or node."),
        ({"mode": "fast"}, "test or benchmark"),
        ({"dims": {"n": (2,)}}, "--cases"),
    ],
)
def test_bad_options_are_refused_before_the_cache_is_built(cold_cache, query, words):
    with pytest.raises(UsageError) as refusal:
        names(**query)
    assert words in str(refusal.value)


def test_a_runaway_pattern_is_stopped_even_off_the_main_thread(cold_cache):
    with ThreadPoolExecutor() as pool, pytest.raises(UsageError, match="takes too long"):
        pool.submit(names, regex=r"^(\w+)*!", source="node").result()


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"regex": "^test_cc_absx"}, "Near names: test_cc_abs"),
        ({"regex": "test_cc_nto"}, "test_cc_not"),
        ({"regex": "ABS"}, "case-sensitive"),
        ({"regex": "abs_benchmark"}, "With --mode benchmark it matches"),
        ({"regex": "^test_abs$", "mode": "benchmark"}, "With --mode test it matches 1"),
        ({"regex": "^test_abs$", "source": "builtin"}, "With --source node it matches 1"),
        ({"regex": "_big_", "mode": "benchmark"}, "Add --include-big"),
        ({"regex": "abs", "exclude": "test"}, "--exclude 'test' drops all"),
        ({"source": "node", "mode": "benchmark"}, "no benchmark mode"),
    ],
)
def test_an_empty_selection_names_its_cause(query, words):
    names(source="node")
    with pytest.raises(TooFewCasesError) as refusal:
        names(**query)
    assert words in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_known_failures_are_read_as_people_write_them(tmp_path, encoding):
    lines = [
        "# a comment",
        "",
        "  ^a$  # off by one, see #12 ",
        "b\ttoo slow, see #13",
        "^modèle 2$ # no kernel",
        "gone: removed",
    ]
    (tmp_path / "known").write_bytes("\r\n".join(lines).encode(encoding))
    families = {name: name for name in ("a", "ab", "modèle 2")}
    assert read_known_failures(tmp_path / "known", families) == (
        KnownFailure("^a$", "off by one, see #12", ("a",)),
        KnownFailure("b", "too slow, see #13", ("ab",)),
        KnownFailure("^modèle 2$", "no kernel", ("modèle 2",)),
        KnownFailure("gone", "removed", ()),
    )


@pytest.mark.parametrize(
    ("line", "words"), [("a", "no reason"), ("a  #", "no reason"), ("*a # why", "shell pattern")]
)
def test_a_bad_known_failure_is_refused_with_its_line(tmp_path, line, words):
    (tmp_path / "known").write_text(f"fine # why\n{line}\n")
    with pytest.raises(UsageError, match=f"line 2: .*{words}"):
        read_known_failures(tmp_path / "known", {"a": "a"})
