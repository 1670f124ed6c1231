import threading

import pytest

from onnx_light.errors import FarmError, UsageError
from onnx_light.machine.locks import hold_cores


def test_a_held_core_makes_others_wait_but_not_those_on_other_cores():
    # Ids beyond any real machine's, so that none is another's sibling.
    entered = {cores: threading.Event() for cores in [(7000, 7001), (7002,)]}

    def enter(cores):
        with hold_cores(cores):
            entered[cores].set()

    threads = [threading.Thread(target=enter, args=(cores,)) for cores in entered]
    with hold_cores([7001]):
        for thread in threads:
            thread.start()
        assert entered[7002,].wait(10)
        assert not entered[7000, 7001].wait(0.2)
    assert entered[7000, 7001].wait(10)
    for thread in threads:
        thread.join()


def test_the_wait_for_a_core_ends_and_leaves_it_free_for_the_next():
    with hold_cores([7003]), pytest.raises(FarmError, match="held core 7003"):
        hold_cores([7003], seconds=0.05).__enter__()
    with hold_cores([7003], seconds=10):
        pass


def test_a_link_planted_in_the_shared_folder_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_LIGHT_LOCK_DIR", str(tmp_path))
    (tmp_path / "core-7000.lock").symlink_to(tmp_path / "target")
    with pytest.raises(UsageError, match="ONNX_LIGHT_LOCK_DIR"), hold_cores([7000]):
        pass
    assert not (tmp_path / "target").exists()
