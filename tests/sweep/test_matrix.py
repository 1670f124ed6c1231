from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from onnx_light.sweep.matrix import count_grid_tasks, grid_tasks
from support.stored_runs import make_plan


def tasks_of(cases, sets, rounds, pruned=(), **fields):
    names = [f"case{index}" for index in range(cases)]
    plan = make_plan(names, [{"p": v} for v in range(sets)], {"rounds": rounds}, **fields)
    tasks = list(grid_tasks(plan, plan.targets[0], pruned))
    assert len(tasks) == count_grid_tasks(plan, plan.targets[0], pruned)
    return tasks


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(cases=st.integers(1, 5), sets=st.integers(1, 5), rounds=st.integers(1, 4))
def test_every_cell_is_in_exactly_one_task(cases, sets, rounds):
    tasks = tasks_of(cases, sets, rounds, peers=["onnxruntime"])
    cells = Counter(trial.cell for task in tasks for trial in task.trials)
    assert len(cells) == cases * (sets + 1) * rounds and set(cells.values()) == {1}
    assert len({task.id for task in tasks}) == len(tasks)


def test_a_cases_sets_run_side_by_side_and_each_goes_first_in_turn():
    order = [task.trials[0].cell.set_index for task in tasks_of(cases=3, sets=3, rounds=1)]
    assert order == [0, 1, 2, 1, 2, 0, 2, 0, 1]


def test_we_and_the_peer_go_first_in_alternate_rounds():
    tasks = tasks_of(cases=1, sets=1, rounds=4, peers=["onnxruntime"])
    assert [task.trials[0].cell.runtime for task in tasks] == ["native", "onnxruntime"] * 2


def test_pruned_sets_get_no_task():
    tasks = tasks_of(cases=2, sets=4, rounds=1, pruned={1, 3})
    assert {task.trials[0].parameters["p"] for task in tasks} == {0, 2}
