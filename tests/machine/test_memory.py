import pytest

from onnx_light.machine.memory import available_bytes


@pytest.mark.parametrize(
    ("line", "root", "limit", "stat", "unlimited"),
    [
        ("0::/job/step/task", "", "memory.max", "anon 300\nfile 600", "max"),
        ("0::/job/step/task", "", "memory.high", "anon 300\nfile 600", "max"),
        ("4:memory:/job/step/task", "memory", "memory.limit_in_bytes", "total_rss 300", 2**63 - 1),
    ],
)
def test_the_limit_of_a_parent_cgroup_counts_less_what_is_in_use(
    tmp_path, line, root, limit, stat, unlimited
):
    job = tmp_path / root / "job"
    (job / "step/task").mkdir(parents=True)
    (job / "step/task" / limit).write_text(f"{unlimited}\n")
    (job / "step" / limit).write_text("5000\n")
    (job / limit).write_text("1000\n")
    (job / "memory.stat").write_text(f"{stat}\n")
    (membership := tmp_path / "cgroup").write_text(f"1:cpu:/other\n{line}\n")
    assert available_bytes(tmp_path, membership) == 700
