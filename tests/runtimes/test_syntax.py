import sys

import pytest

from onnx_light.errors import UsageError
from onnx_light.records.task import Runtime
from onnx_light.sweep.keywords import read_options
from onnx_light.sweep.options import check_options
from onnx_light.sweep.planning import prepare_request
from onnx_light.sweep.runtime_syntax import parse_runtime, parse_runtimes
from support.cli import run_cli

ONE_CASE = {"source": "builtin", "regex": "^test_cc_abs$"}


def request(on_farm=False, **keywords):
    options = check_options(read_options(ONE_CASE | keywords, on_farm=on_farm))
    return prepare_request(options, on_farm=on_farm)


def test_every_part_of_a_runtime_is_read():
    text = f" Old = OnnxRuntime @ {sys.executable}, allow_spinning = 0,optimization.skip=A,B,"
    assert parse_runtime(text) == Runtime(
        label="Old",
        name="onnxruntime",
        environment=sys.executable,
        options={"allow_spinning": 0, "optimization.skip": "A,B"},
    )


def test_labels_default_to_the_name_and_give_way_to_those_that_were_chosen():
    runtimes = parse_runtimes(["native", "onnxruntime", "onnxruntime", "native=openvino"])
    assert [r.label for r in runtimes] == ["native-2", "onnxruntime", "onnxruntime-2", "native"]


def test_an_interpreters_path_may_hold_the_separators(tmp_path):
    python = tmp_path / "job@2,os=linux" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    for text in (python, python.parents[1]):
        runtime = parse_runtime(str(text))
        assert (runtime.name, runtime.environment) == ("native", str(python))


def test_an_adapter_saved_on_windows_reads_as_a_clean_one(tmp_path):
    (path := tmp_path / "My Engine.PY").write_bytes(b"\xef\xbb\xbfopen = None\r\n")
    runtime = parse_runtime(f"{path},tile=4")
    assert (runtime.label, runtime.source) == ("My Engine", "open = None\n")
    (on_farm,) = parse_runtimes([str(path)], on_farm=True)
    assert on_farm.name == path.name


def test_options_get_their_one_spelling_and_default_is_what_the_runtime_was_given():
    found = request(
        runtime="onnxruntime,Graph_Optimization_Level=BASIC,enable_mem_pattern=off",
        parameter={"graph_optimization_level": "all", "session.x": 1, "allow_spinning": [True]},
    )
    assert found.options.runtime.options == {
        "graph_optimization_level": "basic",
        "enable_mem_pattern": 0,
    }
    assert [tuple(each.values()) for each in found.tuning.sets({})] == [
        ("basic", "default", 1),
        ("basic", 1, 1),
        ("all", "default", 1),
        ("all", 1, 1),
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"runtime": "tensorflow"}, "native, onnxruntime, openvino"),
        ({"runtime": ""}, "Unknown runtime"),
        ({"against": "absent.py"}, "absent.py: No such file"),
        ({"against": "onnxruntime@absent/python"}, "no interpreter"),
        ({"against": ["a=native", "a=openvino"]}, "label 'a'"),
        ({"against": "expected=openvino"}, "label 'expected'"),
        ({"against": "onnxruntime,allow_spining=0"}, "Did you mean allow_spinning"),
        ({"against": "onnxruntime,allow_spinning="}, "Cannot read"),
        ({"against": "onnxruntime,allow_spinning=0,ALLOW_SPINNING=1"}, "set twice"),
        ({"runtime": "onnxruntime", "parameter": "execution_mode=fast"}, "sequential, parallel"),
        ({"runtime": "onnxruntime", "kernel": "Not", "parameter": "a=1"}, "our kernels"),
        ({"parameter": "parallel.minimum_elements=1"}, "add --kernel"),
        ({"threads": "1,two"}, "--threads 1,two"),
        ({"on_farm": True, "against": f"onnxruntime@{sys.executable}"}, "--env NAME=PYTHON"),
        ({"on_farm": True, "against": "onnxruntim"}, "Did you mean onnxruntime"),
        ({"threads": "1..600", "isa": "a,b", "rounds": 1000}, "1,200,000 tasks"),
    ],
)
def test_what_does_not_exist_is_refused_with_the_choices(keywords, message):
    with pytest.raises(UsageError, match=message):
        request(**keywords)


@pytest.mark.parametrize(
    ("keywords", "rounds"),
    [
        ({"mode": "benchmark"}, 1),
        ({"against": "onnxruntime"}, 1),
        ({"against": "onnxruntime", "cases": "model.onnx"}, 5),
        ({"against": "onnxruntime", "cases": "model.onnx", "rounds": 1}, 1),
        ({"mode": "benchmark", "threads": [1, 2]}, 5),
    ],
)
def test_timing_several_contenders_takes_rounds_enough_to_tell_noise(keywords, rounds):
    assert read_options(keywords, on_farm=False).rounds == rounds


def test_repeated_axes_add_up():
    options = read_options({"threads": ["1", "2,4", 2], "isa": ["AVX2", "avx2"]}, on_farm=False)
    assert (options.threads, options.isa) == ((1, 2, 4), ("avx2",))


@pytest.mark.parametrize(
    "arguments",
    [
        "backend --regex a --regex=b",
        "backend --confirm --no-confirm",
        "corpus materialize --min-cases 1 --min-cases 2",
    ],
)
def test_no_command_drops_one_of_two_values(arguments, sandbox):
    assert "given twice" in run_cli(*arguments.split(), expect=2).stderr
