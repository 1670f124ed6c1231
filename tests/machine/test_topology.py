import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnx_light.errors import UsageError
from onnx_light.machine.descriptor import describe_cpu
from onnx_light.machine.topology import (
    format_core_list,
    parse_core_list,
    permitted_cores,
    split_into_slots,
)


def make_sysfs(root, physical=8, nodes=2, l2="512K"):
    """Core n and core n + physical are siblings; the nodes hold equal runs of physical cores."""
    for core in range(2 * physical):
        first = core % physical
        topology = root / f"cpu{core}/topology"
        topology.mkdir(parents=True)
        (topology / "thread_siblings_list").write_text(f"{first},{first + physical}\n")
        (root / f"cpu{core}/node{first * nodes // physical}").mkdir()
    caches = [(1, "Data", "32K"), (1, "Instruction", "64K"), (2, "Unified", l2)]
    for index, values in enumerate(caches):
        folder = root / f"cpu0/cache/index{index}"
        folder.mkdir(parents=True)
        for name, value in zip(("level", "type", "size"), values, strict=True):
            (folder / name).write_text(f"{value}\n")
    return root


@pytest.fixture(scope="module")
def sysfs(tmp_path_factory):
    return make_sysfs(tmp_path_factory.mktemp("sysfs"))


@pytest.mark.parametrize(
    ("cores", "threads", "slots"),
    [
        (range(16), 1, [(core,) for core in range(8)]),
        (range(16), 3, [(0, 1, 2), (4, 5, 6)]),
        (range(16), 6, [(0, 1, 2, 3, 4, 5)]),
        (range(16), 10, [(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)]),
        ([1, 9, 11, 14], 1, [(1,), (11,), (14,)]),
        ([1, 9], 2, [(1, 9)]),
    ],
)
def test_slots_avoid_siblings_and_stay_on_one_node_where_they_can(sysfs, cores, threads, slots):
    assert split_into_slots(cores, threads, sysfs) == slots


@settings(derandomize=True, deadline=None, database=None)
@given(cores=st.sets(st.integers(0, 15), min_size=1), data=st.data())
def test_no_two_slots_share_a_physical_core(sysfs, cores, data):
    threads = data.draw(st.integers(1, len(cores)))
    slots = split_into_slots(cores, threads, sysfs)
    assert slots and all(len(set(slot)) == threads and set(slot) <= cores for slot in slots)
    physical = [{core % 8 for core in slot} for slot in slots]
    assert sum(map(len, physical)) == len(set().union(*physical))


def test_more_threads_than_cores_is_refused(sysfs):
    with pytest.raises(UsageError, match="from 1 to 2"):
        split_into_slots([3, 5], 3, sysfs)


def test_core_lists_may_have_spaces_and_overlaps():
    assert parse_core_list(" 8, 0 - 2,1 ") == (0, 1, 2, 8)


@pytest.mark.parametrize("text", ["", "3-1", "a", "1,,2", "-1", "0-99999999"])
def test_a_malformed_core_list_is_refused(text):
    with pytest.raises(UsageError, match="0-3,8"):
        parse_core_list(text)


def test_the_descriptor_id_follows_the_model_and_caches_but_not_the_core_count(tmp_path):
    cpuinfo = tmp_path / "cpuinfo"
    cpuinfo.write_text("vendor_id\t: GenuineIntel\nmodel name\t: Intel(R) Xeon(R) CPU @ 2.2GHz\n")

    def describe(folder, isa="avx2", threads=2, **layout):
        return describe_cpu(
            isa, threads, make_sysfs(tmp_path / folder, **layout), cpuinfo, cores=range(threads)
        )

    cpu = describe("a")
    assert cpu.id.startswith("intel-xeon-") and cpu.id.endswith("-avx2-2t")
    assert (cpu.logical_cores, cpu.physical_cores, cpu.numa_nodes) == (16, 8, 2)
    assert (cpu.l1d_cache_bytes, cpu.l2_cache_bytes, cpu.l3_cache_bytes) == (32768, 524288, None)
    assert describe("b", physical=4).id == cpu.id
    others = [describe("c", l2="1M"), describe("d", isa="baseline"), describe("e", threads=1)]
    assert len({cpu.id, *(other.id for other in others)}) == 4


def layout_of(sysfs, *cores):
    return describe_cpu("avx2", len(cores), sysfs, cores=cores).id.partition("-avx2-")[2]


def test_siblings_are_another_descriptor_than_whole_cores(sysfs):
    slots = [(0, 1), (2, 7), (0, 8), (0, 1, 8, 9)]
    assert [layout_of(sysfs, *slot) for slot in slots] == ["2t", "2t", "2t-1c", "4t-2c"]


@pytest.mark.parametrize(
    "little",
    [
        {"cpu_capacity": "446"},
        {"cache/index0/level": "1", "cache/index0/size": "16K"},
        {"cpu_capacity": "1000", "regs/identification/midr_el1": "0x410fd050"},
    ],
    ids=["capacity", "caches", "part"],
)
def test_big_and_little_cores_share_neither_a_descriptor_nor_a_pool(tmp_path, little):
    sysfs = make_sysfs(tmp_path, physical=6, nodes=1)
    for core in range(12):
        # The favoured core is a little faster, and still of its kind.
        usual = {"cpu_capacity": "1024" if core == 0 else "1012"}
        for name, value in (usual | (little if core % 6 >= 2 else {})).items():
            (path := sysfs / f"cpu{core}" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(value)
    assert split_into_slots(range(12), 1, sysfs) == [(0,), (1,)]
    assert split_into_slots(range(12), 3, sysfs) == [(2, 3, 4)]
    assert split_into_slots(range(2, 6), 2, sysfs) == [(2, 3), (4, 5)]
    layouts = [layout_of(sysfs, *slot) for slot in [(0,), (1,), (2,), (0, 6), (1, 2, 3)]]
    assert layouts == ["1t-1big", "1t-1big", "1t-1little", "2t-1big", "3t-1big-2little"]


@settings(derandomize=True, deadline=None, database=None)
@given(cores=st.sets(st.integers(0, 20), min_size=1))
def test_a_core_list_reads_back_as_it_was_written(cores):
    assert set(parse_core_list(format_core_list(cores))) == cores


def test_the_cpuset_and_not_the_present_mask_says_which_cores_a_worker_may_take():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(before)])
    try:
        assert set(permitted_cores()) >= before
        assert os.sched_getaffinity(0) == {min(before)}
    finally:
        os.sched_setaffinity(0, before)
