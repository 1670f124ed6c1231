import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import helper

from onnx_light.cases.corpus import FULL_CORPUS_FLOOR, cache
from onnx_light.cases.corpus.causes import doubts, likely_cause
from onnx_light.cases.corpus.generation import Requirements, is_release
from onnx_light.cases.corpus.generator import case_contents
from onnx_light.cases.corpus.manifest import case_is_intact, read_manifest
from onnx_light.cases.corpus.materialize import materialize
from onnx_light.cases.loading import load_case, prepare_case
from onnx_light.cases.protos import read_value
from onnx_light.errors import FarmError, TooFewCasesError, UsageError
from onnx_light.records.task import CaseRef
from support.cli import finish, run_cli, run_json, start_cli
from support.own_cases import FLOAT, floats, make_model, snapshot, unary_model, write_abs_case
from support.processes import wait_for

ANY = Requirements(min_cases=1)
SAMPLES = Path(__file__).with_name("samples")

FORGETFUL_CASE = """
import numpy, onnx
from onnx.backend.test.case.node import collect_testcases, expect
def export():
    numpy.full(50, numpy.random.default_rng().random(), "f")
    filled = numpy.empty(50, "f")
    filled[:] = 1
    node = onnx.helper.make_node("Shape", ["x"], ["y"])
    expect(node, [numpy.empty(50, "f")], [numpy.array([50])], "test_forgetful")
    expect(node, [filled], [numpy.array([50])], "test_careful")
export()
"""


@pytest.fixture
def truncated(tmp_path_factory):
    """Makes interpreters whose real onnx knows only some case modules, and so takes no time."""

    def make(*modules, extra="", before=""):
        path = tmp_path_factory.mktemp("environment") / "python"
        path.with_suffix(".py").write_text(
            f"import pkgutil, runpy, sys, onnx.backend.test.case.node as node\n{before}\n"
            "def import_some(package):\n"
            f"    for name in {modules}: __import__(f'{{node.__name__}}.{{name}}')\n"
            f"    exec({extra!r}, {{'__name__': node.__name__ + '.extra'}})\n"
            "node.import_recursive = import_some\n"
            "del sys.argv[0]\n"
            "runpy.run_path(sys.argv[0], run_name='__main__')\n"
        )
        path.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{path}.py" "$@"\n')
        path.chmod(0o755)
        return str(path)

    return make


def test_the_full_corpus_is_written_and_two_generations_agree(sandbox):
    result = run_json("corpus", "materialize", "my corpus", "--require-onnx", onnx.__version__)
    folder = sandbox / "my corpus"
    assert result["cases"] == len(list(folder.glob("*/model.onnx"))) >= FULL_CORPUS_FLOOR
    assert result["max_opset"] == result["registry_opset"] == onnx.defs.onnx_opset_version()
    manifest = read_manifest(folder)
    assert (manifest.onnx_version, manifest.numpy_version) == (onnx.__version__, np.__version__)
    assert manifest == cache.node_manifest()
    assert all(case_is_intact(folder / name, entry) for name, entry in manifest.cases.items())
    x, y = (
        onnx.numpy_helper.to_array(onnx.load_tensor(folder / "test_abs/test_data_set_0" / name))
        for name in ("input_0.pb", "output_0.pb")
    )
    assert np.array_equal(abs(x), y) and x.min() < 0


def test_memory_that_a_case_never_fills_becomes_zeros_and_is_declared(tmp_path, truncated):
    result = materialize(tmp_path / "node", ANY, truncated(extra=FORGETFUL_CASE))
    file = "test_data_set_0/input_0.pb"
    assert result.uninitialized == {"test_forgetful": (file,)}
    assert not read_value(tmp_path / "node/test_forgetful" / file, onnx.TypeProto())[1].any()
    manifests = [read_manifest(tmp_path / "node")]
    assert "uninitialised" in likely_cause("test_forgetful", file, manifests)
    assert not likely_cause("test_careful", file, manifests)


def test_rewriting_leaves_no_stale_case_and_loses_nothing_of_the_users(sandbox, truncated):
    folder = sandbox / "out" / "node"
    materialize(folder, ANY, truncated("abs", "neg"))
    (folder / "notes.txt").write_text("mine")
    own = snapshot(write_abs_case(folder / "test_mine"))
    result = materialize(folder, ANY, truncated("abs"))
    names = {path.name for path in folder.iterdir()}
    assert names == {"manifest.json", "notes.txt", *read_manifest(folder).cases}
    assert "test_abs" in names and "test_neg" not in names
    (moved,) = sandbox.glob("state/*/removed-cases-*/test_mine")
    assert snapshot(moved) == own and str(moved.parent) in result.warnings[0]
    assert list(folder.parent.iterdir()) == [folder]


def test_files_added_inside_a_case_stay_and_edited_ones_are_kept_aside(sandbox, truncated):
    folder = sandbox / "out" / "node"
    materialize(folder, ANY, truncated("abs", "neg", "relu"))
    added = "notes.txt", "data.json", "test_data_set_0/mine.pb", "test_data_set_1/input_0.pb"
    for name in added:
        (folder / "test_abs" / name).parent.mkdir(exist_ok=True)
        (folder / "test_abs" / name).write_text(name)
    (folder / "test_abs/link").symlink_to("nowhere")
    (folder / "test_neg/notes.txt").write_text("of a case that goes")
    (folder / "test_relu/model.onnx").write_text("edited")
    result = materialize(folder, ANY, truncated("abs", "relu"))
    assert [(folder / "test_abs" / name).read_text() for name in added] == list(added)
    assert (folder / "test_abs/link").is_symlink()
    assert case_is_intact(folder / "test_relu", read_manifest(folder).cases["test_relu"])
    (shelter,) = sandbox.glob("state/*/removed-cases-*")
    assert str(shelter) in result.warnings[0]
    assert {path.name for path in shelter.iterdir()} == {"test_neg", "test_relu"}
    assert (shelter / "test_neg/notes.txt").read_text() == "of a case that goes"
    assert (shelter / "test_relu/model.onnx").read_text() == "edited"


def test_a_failure_leaves_the_old_corpus_as_it_was(sandbox, truncated):
    folder = sandbox / "out" / "node"
    materialize(folder, ANY, truncated("neg"))
    before = snapshot(folder.parent)
    shown = run_cli("corpus", "materialize", folder, "--python", truncated("neg"), expect=3)
    assert "gave 2 node cases, below the floor of 1500" in shown.stderr
    with pytest.raises(TooFewCasesError, match="gave 0 node cases"):
        materialize(folder, ANY, truncated())
    with pytest.raises(FarmError, match="ZeroDivisionError"):
        materialize(folder, ANY, truncated("abs", extra="1 / 0"))
    with pytest.raises(FarmError, match="its schemas end at 1"):
        old_registry = "import onnx; onnx.defs.onnx_opset_version = lambda: 1"
        materialize(folder, ANY, truncated("abs", before=old_registry))
    assert snapshot(folder.parent) == before


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_a_folder_that_we_did_not_write_is_refused(tmp_path, name):
    (tmp_path / name).write_text('{"cases": {}}')
    with pytest.raises(UsageError, match="did not write it"):
        materialize(tmp_path, ANY)
    with pytest.raises(UsageError, match="is a file"):
        materialize(tmp_path / name, ANY)
    assert snapshot(tmp_path) == {name: b'{"cases": {}}'}


def test_concurrent_runs_and_a_killed_one_end_in_one_whole_corpus(sandbox, truncated):
    def start(python):
        return start_cli("corpus", "materialize", "out/node", "--min-cases", 1, "--python", python)

    killed = start(truncated(extra="open('started', 'w'); import time; time.sleep(600)"))
    wait_for(Path("started").exists)
    others = [start(truncated("abs")), start(truncated("neg"))]
    killed.kill()
    finish(killed, expect=-9)
    for process in others:
        finish(process)
    (folder,) = Path("out").iterdir()
    manifest = read_manifest(folder)
    assert {path.name for path in folder.iterdir()} == {"manifest.json", *manifest.cases}
    assert all(case_is_intact(folder / name, entry) for name, entry in manifest.cases.items())


def test_a_release_includes_its_rc_and_dev_builds_only():
    for version in "1.22.0", "1.22.0rc2", "1.22.0.dev20260101", "1.22.0+local":
        assert is_release(version, "1.22.0")
    for version in "1.22.1", "1.22.01", "11.22.0", "1.2.0":
        assert not is_release(version, "1.22.0")
    assert not is_release("2.40.0", "2.4")


def test_onnx_is_a_hard_gate_and_numpy_only_on_request(sandbox, truncated):
    python = truncated("abs", before="import numpy; numpy.__version__ = '9.9.9'")
    command = "corpus", "materialize", "--min-cases", 1, "--python", python
    assert "numpy 2.4 is required" in run_cli(*command, "--require-numpy", "node", expect=2).stderr
    with pytest.raises(UsageError, match=f"has onnx {onnx.__version__}"):
        materialize(Path("node"), Requirements(1, onnx="1.2.0"), python)
    assert not Path("node").exists()
    assert "numpy 9.9.9 is not the pinned" in run_cli(*command, "node").stderr
    assert not any("numpy" in d for d in doubts(read_manifest(Path("node")), numpy_required=True))


def test_an_interpreter_that_cannot_generate_is_bad_usage(tmp_path, truncated):
    with pytest.raises(UsageError, match="No such file"):
        materialize(tmp_path / "node", ANY, str(tmp_path / "absent"))
    with pytest.raises(UsageError, match="import of onnx halted"):
        materialize(tmp_path / "node", ANY, truncated(before="sys.modules['onnx'] = None"))


def generated_case(model, inputs, outputs, rtol=1e-3):
    data_sets = [(inputs, outputs)]
    return SimpleNamespace(name="test_x", model=model, data_sets=data_sets, rtol=rtol, atol=1e-7)


def test_a_data_set_of_the_wrong_arity_is_refused():
    with pytest.raises(ValueError, match="test_x has 2 outputs, but its graph has 1"):
        case_contents(generated_case(unary_model(), [floats(1)], [floats(1), floats(1)]))


def test_maps_and_tolerances_are_written(tmp_path):
    declared = helper.make_map_type_proto(8, helper.make_tensor_type_proto(FLOAT, []))
    model = make_model([], {"x": declared}, {"y": (FLOAT, [1])})
    files = case_contents(generated_case(model, [{"é": np.float32(2)}], [floats(1)], rtol=0.5))
    (tmp_path / "map.pb").write_bytes(files["test_data_set_0/input_0.pb"])
    assert read_value(tmp_path / "map.pb", declared) == ("x", {"é": 2})
    assert json.loads(files["data.json"]) == {"rtol": 0.5, "atol": 1e-7}


def test_a_stored_manifest_of_version_1_still_reads(tmp_path):
    shutil.copy(SAMPLES / "manifest-v1.json", tmp_path / "manifest.json")
    manifest = read_manifest(tmp_path)
    assert (manifest.case_count, manifest.cases["test_neg"].operators) == (2, ("Neg",))


@pytest.fixture
def small_cache(tmp_path, monkeypatch, truncated):
    """A private cache of test_neg and test_neg_example; gives the list of its generations."""
    original = materialize(tmp_path / "original", ANY, truncated("neg")).path
    generations = []

    def generate(folder, requirements):
        assert requirements.min_cases == FULL_CORPUS_FLOOR
        generations.append(shutil.copytree(original, folder, dirs_exist_ok=True))
        return read_manifest(folder)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "generate", generate)
    monkeypatch.setattr(cache, "FULL_CORPUS_FLOOR", 2)
    return generations


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_any_damage_rebuilds_the_cache_and_nothing_else_does(small_cache, monkeypatch):
    ref = CaseRef(name="test_neg", source="node")
    folder = cache.cache_folder()
    manifest = folder / "manifest.json"
    for count, damage in enumerate(
        [
            lambda: None,
            lambda: flip_last_byte(folder / "test_neg/test_data_set_0/output_0.pb"),
            lambda: (folder / "test_neg/model.onnx").unlink(),
            lambda: (folder / "test_neg/data.json").write_text('{"atol": 1e9}'),
            lambda: shutil.rmtree(folder / "test_neg"),
            lambda: manifest.write_text(manifest.read_text()[:100]),
            lambda: manifest.write_text(manifest.read_text().replace("neg_example", "other")),
        ],
        1,
    ):
        damage()
        prepare_case(ref)
        prepare_case(ref)
        assert len(small_cache) == count
        (data_set,) = load_case(ref).data_sets
        assert np.array_equal(-data_set.inputs["x"], data_set.expected[0])
    monkeypatch.setattr(cache, "FULL_CORPUS_FLOOR", 3)
    assert cache.cached_manifest() is None


def test_another_wheel_of_onnx_has_another_cache(tmp_path, monkeypatch):
    real = cache.package_folder
    monkeypatch.setattr(cache, "package_folder", lambda n: tmp_path / n if n == "onnx" else real(n))
    (record := tmp_path / "onnx-1.24.0.dist-info" / "RECORD").parent.mkdir()
    keys = set()
    for content in "first", "second":
        record.write_text(content)
        keys.add(cache._wheel_key.__wrapped__())
    assert len(keys) == 2
