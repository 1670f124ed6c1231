import pytest

from onnx_light.errors import IncompleteError
from onnx_light.records.farm import Attachment
from onnx_light.records.run import RunOptions, Target
from onnx_light.records.task import Runtime
from onnx_light.sweep import dispatch, roster
from support.farm import make_task
from support.simulated_farm import VERSIONS, SimulatedFarm

PLUGIN = Attachment(name="mine.cpp", digest="0" * 64)
ONNXRUNTIME = Runtime(label="peer", name="onnxruntime")
TUNING = {"Not/BOOL": {"parallel.minimum_elements": 7}}


@pytest.fixture
def farm(monkeypatch):
    farm = SimulatedFarm()
    monkeypatch.setattr(roster, "time", farm)
    monkeypatch.setattr(dispatch, "time", farm)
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


def having(**versions):
    return {"runtimes": {"native": "1"} | {k.replace("_", "@"): v for k, v in versions.items()}}


@pytest.mark.parametrize(
    ("usual", "odd", "reason"),
    [
        ({"cached_tuning": TUNING}, {}, "its tuning cache differs"),
        (having(onnxruntime="1.30"), having(onnxruntime="1.20"), "it has onnxruntime 1.20, and"),
        ({}, having(), "it lacks onnxruntime. Run `pip install onnxruntime`"),
        ({}, {"versions": VERSIONS | {"onnx": "1.22"}}, "it has onnx 1.22, and"),
        ({}, {"versions": VERSIONS | {"harness": "0123"}}, "its Python source is 0123"),
    ],
)
def test_a_worker_unlike_most_of_its_descriptor_gets_no_task(farm, usual, odd, reason):
    for name, fields in ("odd", odd), ("y", usual), ("z", usual):
        farm.join(name, "twin", **having(onnxruntime="1.30") | fields)
    chosen = choose(farm, cpus=("twin",), against=(ONNXRUNTIME,))
    (warning,) = chosen.warnings
    assert f"odd is left out: {reason}" in warning
    assert chosen.cached_tuning == {"twin": usual.get("cached_tuning", {})}
    assert (chosen.traits["twin"]["onnxruntime"], chosen.versions["onnx"]) == ("1.30", "1.24")
    assert who_serves(farm, chosen) == {"y", "z"}


def who_serves(farm, chosen):
    (cpu,), served = chosen.cpus, []
    farm.on_start = lambda worker, task: served.append(worker.info.name)
    target = Target(cpu=cpu, limits=make_task(0, "").limits, traits=chosen.traits[cpu.id])
    tasks = {cpu.id: [make_task(number, cpu.id) for number in range(40)]}
    assert sum(map(len, dispatch.Dispatcher(farm, print, [target]).run(tasks))) == 40
    return set(served)


def test_workers_that_differ_only_in_what_the_run_does_not_use_share_it(farm):
    farm.join("y", "twin", **having(onnxruntime="1.30"))
    farm.join("z", "twin", allow_plugins=True)
    chosen = choose(farm, cpus=("twin",))
    assert (chosen.warnings, who_serves(farm, chosen)) == ([], {"y", "z"})


def test_tasks_leave_the_queue_of_a_kind_that_has_died_out(farm):
    farm.join("y", "twin")
    doomed = farm.join("z", "twin", allow_plugins=True)
    chosen = choose(farm, cpus=("twin",))
    farm.alive.remove(doomed)
    assert who_serves(farm, chosen) == {"y"}


@pytest.mark.parametrize(
    ("runtime", "message"),
    [
        (ONNXRUNTIME, "lacks onnxruntime"),
        (Runtime(label="old", name="native", environment="old"), "no environment 'old'"),
        (Runtime(label="mine", name="native", plugins=(PLUGIN,)), "start it with --allow-plugins"),
    ],
)
def test_a_run_that_no_worker_can_serve_says_so_without_waiting(farm, runtime, message):
    with pytest.raises(IncompleteError, match=f"No worker can serve this run.*{message}"):
        choose(farm, against=(runtime,))
    assert farm.now == 0


def test_every_pair_of_thread_count_and_instruction_set_must_be_live(farm):
    with pytest.raises(IncompleteError, match=r"matches --threads 2 --isa baseline\."):
        choose(farm, threads=(1, 2), isa=("avx2", "baseline"))


def test_a_resumed_run_keeps_to_the_versions_that_it_began_with(farm):
    options = RunOptions(cpus=("twin",), against=(ONNXRUNTIME,))
    farm.join("old", "twin", **having(onnxruntime="1.20"))
    first = roster.choose_roster(farm, options)
    planned = [Target(cpu=first.cpus[0], limits=None, traits=first.traits["twin"])]
    farm.join("new", "twin", slots=8, **having(onnxruntime="1.30"))
    assert roster.choose_roster(farm, options, planned).traits == first.traits
    assert roster.choose_roster(farm, options).traits != first.traits


@pytest.mark.parametrize(("seconds", "warned"), [(1.1, False), (1.6, True)])
def test_hosts_of_visibly_different_speed_get_a_warning(farm, seconds, warned):
    farm.join("fast", "twin", probe_seconds=1.0)
    farm.join("slow", "twin", probe_seconds=seconds)
    assert any("slow was 1.60× slower than fast" in w for w in choose(farm).warnings) == warned
    assert len(choose(farm).warnings) == warned
