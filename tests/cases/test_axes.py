import math
import random

import pytest

from onnx_light import Evaluator
from onnx_light.cases.axes import parse_dims
from onnx_light.cases.builtin import builtin_cases
from onnx_light.cases.known_failures import read_known_failures
from onnx_light.cases.loading import load_case
from onnx_light.cases.selection import select_cases
from onnx_light.cases.shapes import input_shapes
from onnx_light.cases.tensors import compare_outputs
from onnx_light.errors import UsageError
from onnx_light.records.run import CaseQuery
from support.own_cases import save_model, unary_model

GEMM = "test_cc_gemm_benchmark"


def select(*dims, regex=f"^{GEMM}$", **query):
    return select_cases(CaseQuery(regex=regex, mode="benchmark", dims=parse_dims(dims), **query))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("16..512x2", (16, 32, 64, 128, 256, 512)),
        (" 64 .. 5000 X 4", (64, 256, 1024, 4096)),
        ("1,3..5,0..8+4,1_000", (1, 3, 4, 5, 0, 8, 1000)),
        ("2..8*2", (2, 4, 8)),
    ],
)
def test_values_are_lists_and_ranges(text, values):
    assert parse_dims([f"n={text}"]) == parse_dims({"n": values}) == {"n": values}


def test_there_is_a_case_for_each_point_whatever_the_order_of_the_flags():
    cases = select("K=3", "M,N=1,8", regex=f"^({GEMM}|test_cc_abs_benchmark)$").cases
    assert [ref.name for ref in cases] == [
        "test_cc_abs_benchmark",
        f"{GEMM}[M=1,N=1,K=3]",
        f"{GEMM}[M=8,N=8,K=3]",
    ]
    assert (cases[2].dims, cases[2].base_name) == ({"M": 8, "N": 8, "K": 3}, GEMM)
    assert input_shapes(load_case(cases[2])) == [{"a": [8, 3], "b": [3, 8], "c": [8]}]
    assert len(select("M=1,2,3", "N=4,5").cases) == 6
    assert select("M=2").listing()[0]["dims"] == {"M": 2, "N": 512, "K": 512}


def test_a_known_failure_names_a_case_at_all_its_points_or_at_one(tmp_path):
    (tmp_path / "known").write_text(f"^{GEMM}$  all\nM=2  one\n")
    families = {ref.name: ref.family for ref in select("M=1,2").cases}
    every, one = read_known_failures(tmp_path / "known", families)
    assert (every.cases, one.cases) == (tuple(families), (f"{GEMM}[M=2]",))


def test_a_model_keeps_its_name_at_one_point_and_its_data_in_a_sweep(tmp_path):
    paths = (str(save_model(unary_model(shape=["a", "max(b, 1)"]), tmp_path / "m.onnx")),)
    (alone,) = select("a=4", regex=None, paths=paths).cases
    swept = select("a=2,4", regex=None, paths=paths).cases
    assert [ref.name for ref in (alone, *swept)] == ["m", "m[a=2]", "m[a=4]"]
    first, second = (load_case(ref).data_sets[0].inputs["x"] for ref in (alone, swept[1]))
    assert first.tolist() == second.tolist()
    assert select("max(b, 1)=3", regex=None, paths=paths).cases[0].dims == {"max(b, 1)": 3}


@pytest.mark.parametrize(
    ("dims", "words"),
    [
        (["m=1"], "The dimensions are M, N, K. Did you mean M?"),
        (["M=1", "N,M=2"], "given twice"),
        (["M=0"], "1 or more"),
        (["M=1,,2"], "is not a size"),
        (["M=1.5"], "is not a size"),
        (["=1"], "names no dimension"),
        (["M=8..1"], "never reaches"),
        (["M=0..8x2"], "never reaches"),
        (["M=1..8x1"], "never reaches"),
        (["M=1..999999999999"], "999,999,999,999 cases"),
        (["M=1..1000", "N=1..1000", "K=1..1000"], "1,000,000,000 cases"),
    ],
)
def test_a_bad_axis_is_refused_with_the_choices_or_the_size(dims, words):
    with pytest.raises(UsageError) as refusal:
        select(*dims)
    assert words in str(refusal.value)


def test_every_sizeable_case_is_verified_at_random_points():
    rng = random.Random(0)
    sizeable = [case for case in builtin_cases().values() if case.dims]
    assert len(sizeable) > 100
    for declared in sizeable:
        largest = min(math.ceil(20_000 ** (1 / len(declared.dims))), 300)
        largest = 5 if declared.kind == "model" else largest
        for dims in (
            dict.fromkeys(declared.dims, 1),
            {name: rng.randint(1, largest) for name in declared.dims},
        ):
            case = declared.at(dims).materialize()
            (data,) = case.data_sets
            outputs = Evaluator(case.model, 1).run(None, data.inputs)
            if case.tolerance:
                problem = compare_outputs(outputs, data.expected, *case.tolerance)
                assert problem is None, (case.name, dims)
