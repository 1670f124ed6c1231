import hashlib
import os
import shutil
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest

from onnx_light.cases.bundles import attach, check_bundle_sizes, members, packing
from onnx_light.cases.bundles.cache import drop_unused_bundles, obtain_bundle
from onnx_light.cases.corpus.manifest import hash_files
from onnx_light.cases.discovery import path_of
from onnx_light.cases.identity import case_hash
from onnx_light.cases.layout import CaseError
from onnx_light.cases.loading import load_case
from onnx_light.cases.selection import select_cases
from onnx_light.errors import UsageError
from onnx_light.records.farm import Attachment
from onnx_light.records.run import CaseQuery
from support.own_cases import floats, save_model, snapshot, weighted_model, write_abs_case


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(packing, "PIECE_BYTES", 16)
    return tmp_path / "source"


def refs_in(folder):
    return select_cases(CaseQuery(paths=(str(folder),))).cases


def pieces(ref):
    return packing.pack(members.case_members(path_of(ref)), ref.bundle)


def send(ref):
    return msgspec.structs.replace(ref, path=str(obtain_bundle(ref.bundle, lambda: pieces(ref))))


def has_bundle(digest):
    try:
        return bool(obtain_bundle(digest, lambda: iter([])))
    except CaseError:
        return False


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
        assert (case_hash(case), case.tolerance) == (case_hash(original), original.tolerance)
        assert has_bundle(ref.bundle) and "secret.txt" not in snapshot(path_of(ref))


def test_the_hash_follows_the_content_and_not_the_place(source):
    for name, last in ("a", 3), ("b", 3), ("c", 4):
        write_abs_case(source / name, (1, 2, last))
    a, b, c = refs_in(source)
    assert a.bundle == b.bundle != c.bundle
    (source / "a" / "data.json").write_text("{}")
    with pytest.raises(CaseError, match="have changed"):
        send(a)


def test_a_corrupt_case_fails_on_the_worker_as_it_does_at_home(source):
    for path in (write_abs_case(source) / "test_data_set_0").iterdir():
        path.unlink()
    with pytest.raises(CaseError, match=r"test_data_set_0/input_0\.pb is missing"):
        load_case(send(*refs_in(source)))


def test_a_model_that_a_download_cache_links_to_travels_with_its_external_data(source):
    weights = np.arange(2000, dtype=np.float32)
    snapshot_folder, blobs = source / "snapshot/onnx", source / "blobs"
    save_model(weighted_model(weights), snapshot_folder / "small.onnx", "small.onnx_data")
    blobs.mkdir()
    for number, file in enumerate(list(snapshot_folder.iterdir())):
        file.symlink_to(file.rename(blobs / str(number)))
    (ref,) = refs_in(snapshot_folder / "small.onnx")
    at_home, arrived = case_hash(load_case(ref)), send(ref)
    shutil.rmtree(source)
    assert case_hash(load_case(arrived)) == at_home


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("test_data_set_0/output_0.pb", "test_data_set_0/output0.pb"),
        ("test_data_set_0/output_0.pb", "test_data_set_0/expected.pb"),
        ("test_data_set_0/output_0.pb", "test_data_set_0/output_0.npy"),
        ("test_data_set_0/output_0.pb", "output_0.pb"),
        ("test_data_set_0", "test_data_0"),
        ("test_data_set_0", "data"),
    ],
)
def test_misnamed_data_is_taken_on_a_worker_as_it_is_at_home(source, right, wrong):
    def outcome(ref):
        try:
            return [len(each.expected or ()) for each in load_case(ref).data_sets]
        except CaseError:
            return "refused"

    (write_abs_case(source) / right).rename(source / wrong)
    (ref,) = refs_in(source)
    assert outcome(send(ref)) == outcome(ref)


def test_a_damaged_copy_is_noticed_and_replaced(source):
    (ref,) = refs_in(write_abs_case(source))
    (path_of(send(ref)) / "model.onnx").write_bytes(b"")
    assert not has_bundle(ref.bundle)
    assert load_case(send(ref)).data_sets


def test_content_with_another_hash_is_refused(source):
    (ref,) = refs_in(write_abs_case(source))
    whole = list(pieces(ref))
    for damaged in whole[:-1], whole[1:], [*whole[:-1], whole[-1].swapcase() + b"x"]:
        with pytest.raises(CaseError, match="damaged"):
            obtain_bundle(ref.bundle, damaged.__iter__)
    assert not has_bundle(ref.bundle)


@pytest.mark.parametrize("name", ["../out", "a/../../out", "{tmp}/out"])
def test_a_path_outside_the_bundle_is_refused(source, tmp_path, name):
    name = name.format(tmp=tmp_path)
    listing = msgspec.msgpack.encode({name.encode(): 0})
    with pytest.raises(CaseError, match="outside its folder"):
        obtain_bundle(hash_files({name: hashlib.sha256().digest()}), [listing].__iter__)
    assert not list(tmp_path.rglob("out"))


def test_a_case_past_the_limit_is_refused(source, monkeypatch):
    check_bundle_sizes(refs_in(write_abs_case(source)))
    monkeypatch.setattr(members, "MAX_BUNDLE_BYTES", 50)
    with pytest.raises(UsageError, match="per case"):
        check_bundle_sizes(refs_in(source))


def test_copies_are_private_and_expire_when_unused(source, tmp_path):
    write_abs_case(source / "a", (1, 2, 3)), write_abs_case(source / "b", (1, 2, 4))
    old, used = map(send, refs_in(source))
    root = tmp_path / "cache/onnx-light/bundles"
    assert {path.stat().st_mode & 0o777 for path in [root, *root.rglob("*")]} == {0o600, 0o700}
    for ref in old, used:
        os.utime(root / ref.bundle, (0, time.time() - 15 * 24 * 3600))
    assert has_bundle(used.bundle)
    (compiled := root.with_name("plugins") / "0123.so").parent.mkdir()
    compiled.touch()
    os.utime(compiled, (0, 0))
    drop_unused_bundles()
    assert not compiled.exists()
    assert [path.name for path in root.iterdir()] == [used.bundle]


def test_an_attachment_stays_as_it_was_when_its_original_changes(source, tmp_path):
    (original := tmp_path / "my kernel.cpp").write_text("first")
    first = attach(original)
    original.write_text("second")
    assert (first.name, Path(first.path).read_text()) == ("my kernel.cpp", "first")
    assert attach(original).digest != first.digest


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "/bin/sh"])
def test_an_attachment_in_a_message_cannot_name_another_file(name):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({"name": name, "digest": "0" * 64}, Attachment)
