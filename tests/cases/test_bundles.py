import hashlib
import shutil

import msgspec
import pytest

from onnx_light.cases import bundles
from onnx_light.cases.bundles import (
    check_bundle_sizes,
    has_bundle,
    localize,
    pack_bundle,
    store_bundle,
)
from onnx_light.cases.corpus.manifest import hash_files
from onnx_light.cases.discovery import path_of
from onnx_light.cases.identity import case_hash
from onnx_light.cases.layout import CaseError
from onnx_light.cases.loading import load_case
from onnx_light.cases.selection import select_cases
from onnx_light.errors import UsageError
from onnx_light.records.run import CaseQuery
from support.own_cases import floats, save_model, snapshot, weighted_model, write_abs_case


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "source"


def refs_in(folder):
    return select_cases(CaseQuery(paths=(str(folder),))).cases


def send(ref):
    store_bundle(ref.bundle, pack_bundle(ref))
    return localize(ref)


def test_cases_are_the_same_after_the_journey_and_stray_files_stay_behind(source):
    (write_abs_case(source / "é case") / "data.json").write_text('{"rtol": 0.5}')
    (source / "é case" / "secret.txt").write_text("stays")
    save_model(weighted_model(floats(1, 2)), source / "bare.onnx", "weights")
    refs = refs_in(source)
    before = [load_case(ref) for ref in refs]
    assert not any(has_bundle(ref.bundle) for ref in refs)
    arrived = [send(ref) for ref in refs]
    shutil.rmtree(source)
    for ref, original in zip(arrived, before, strict=True):
        case = load_case(ref)
        assert (case_hash(case), case.rtol) == (case_hash(original), original.rtol)
        assert has_bundle(ref.bundle) and "secret.txt" not in snapshot(path_of(ref))


def test_the_hash_follows_the_content_and_not_the_place(source):
    for name, last in ("a", 3), ("b", 3), ("c", 4):
        write_abs_case(source / name, (1, 2, last))
    a, b, c = refs_in(source)
    assert a.bundle == b.bundle != c.bundle
    (source / "a" / "data.json").write_text("{}")
    with pytest.raises(UsageError, match="have changed"):
        pack_bundle(a)


def test_a_corrupt_case_fails_on_the_worker_as_it_does_at_home(source):
    for path in (write_abs_case(source) / "test_data_set_0").iterdir():
        path.unlink()
    with pytest.raises(CaseError, match=r"test_data_set_0/input_0\.pb is missing"):
        load_case(send(*refs_in(source)))


def test_a_damaged_copy_is_noticed_and_replaced(source):
    (ref,) = refs_in(write_abs_case(source))
    (path_of(send(ref)) / "model.onnx").write_bytes(b"")
    assert not has_bundle(ref.bundle)
    assert load_case(send(ref)).data_sets


def test_content_with_another_hash_is_refused(source):
    (ref,) = refs_in(write_abs_case(source))
    for data in pack_bundle(ref)[:-1], pack_bundle(ref).replace(b"Abs", b"Neg"):
        with pytest.raises(CaseError, match="damaged"):
            store_bundle(ref.bundle, data)
    assert not has_bundle(ref.bundle)


@pytest.mark.parametrize("name", ["../out", "a/../../out", "{tmp}/out"])
def test_a_path_outside_the_bundle_is_refused(source, tmp_path, name):
    name = name.format(tmp=tmp_path)
    data = msgspec.msgpack.encode({"version": 1, "files": {name.encode(): b""}})
    with pytest.raises(CaseError, match="outside its folder"):
        store_bundle(hash_files({name: hashlib.sha256().digest()}), data)
    assert not snapshot(tmp_path)


@pytest.mark.parametrize(("limit", "words"), [("BUNDLE", "per case"), ("RUN", "per run")])
def test_sizes_past_the_limits_are_refused(source, monkeypatch, limit, words):
    refs = refs_in(write_abs_case(source))
    check_bundle_sizes(refs)
    monkeypatch.setattr(bundles, f"MAX_{limit}_BYTES", 50)
    with pytest.raises(UsageError, match=words):
        check_bundle_sizes(refs)
