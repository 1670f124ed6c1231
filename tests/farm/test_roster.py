import pytest

from onnx_light.errors import IncompleteError
from onnx_light.records.run import RunOptions
from onnx_light.sweep import roster
from support.simulated_farm import SimulatedFarm


@pytest.fixture
def farm(monkeypatch):
    farm = SimulatedFarm()
    monkeypatch.setattr(roster, "time", farm)
    farm.join("a", "zen-avx2-1t")
    farm.join("b", "zen-avx2-2t", threads=2)
    farm.join("c", "zen-baseline-1t", isa="baseline")
    return farm


def choose(farm, **options):
    return roster.choose_roster(farm, RunOptions(**options))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["zen-avx2-1t", "zen-avx2-2t", "zen-baseline-1t"]),
        ({"threads": (1,)}, ["zen-avx2-1t", "zen-baseline-1t"]),
        ({"isa": ("avx2",)}, ["zen-avx2-1t", "zen-avx2-2t"]),
        ({"isa": ("avx2",), "threads": (2,)}, ["zen-avx2-2t"]),
        ({"cpus": ("ZEN-baseline-1t ", "zen-baseline-1t")}, ["zen-baseline-1t"]),
    ],
)
def test_filters_pick_among_the_live_descriptors(farm, options, expected):
    chosen = choose(farm, **options)
    assert ([cpu.id for cpu in chosen.cpus], chosen.warnings) == (expected, [])


def test_every_descriptor_asked_for_must_be_live(farm):
    with pytest.raises(IncompleteError, match=r"--cpu zen-avx2-4t\. Did you mean zen-avx2-"):
        choose(farm, cpus=("zen-avx2-1t", "zen-avx2-4t"))
    assert farm.now < 5


def test_a_worker_that_is_just_starting_is_waited_for(farm):
    farm.on_tick = lambda: farm.now > 2 and farm.join("late", "late", threads=4)
    assert [cpu.id for cpu in choose(farm, threads=(4,)).cpus] == ["late"]


def test_workers_of_another_build_or_protocol_are_left_out_and_named(farm):
    farm.join("old", "other", versions={"build": "0123"})
    farm.join("older", "other", protocol=0)
    chosen = choose(farm)
    assert "other" not in [cpu.id for cpu in chosen.cpus]
    assert "old is left out: its kernels are build 0123" in chosen.warnings[0]
    assert "older is left out: it speaks protocol 0" in chosen.warnings[1]
    with pytest.raises(IncompleteError, match="old is left out"):
        choose(farm, cpus=("other",))


def test_the_most_common_tuning_is_the_default_and_dissent_is_named(farm):
    tuning = {"Not/BOOL": {"parallel.minimum_elements": 7}}
    farm.join("y", "zen-avx2-1t", cached_tuning=tuning)
    farm.join("z", "zen-avx2-1t", cached_tuning=tuning)
    chosen = choose(farm)
    assert chosen.cached_tuning == {"zen-avx2-1t": tuning, "zen-avx2-2t": {}, "zen-baseline-1t": {}}
    (warning,) = chosen.warnings
    assert "a and y disagree on the tuning of Not/BOOL" in warning


@pytest.mark.parametrize(("seconds", "warned"), [(1.1, False), (1.6, True)])
def test_hosts_of_visibly_different_speed_get_a_warning(farm, seconds, warned):
    farm.join("fast", "twin", probe_seconds=1.0)
    farm.join("slow", "twin", probe_seconds=seconds)
    assert any("slow was 1.60× slower than fast" in w for w in choose(farm).warnings) == warned
    assert len(choose(farm).warnings) == warned
