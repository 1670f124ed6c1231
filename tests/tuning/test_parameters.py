import pytest

from onnx_light.errors import UsageError
from onnx_light.records.run import RunOptions
from onnx_light.records.task import TunedKernel
from onnx_light.runtime.registry import TuningParameter, TuningSchema
from onnx_light.sweep.parameters import TuningRequest, parse_axes, read_tuning
from onnx_light.sweep.runtime_options import Inspected
from support.fake_farm import THRESHOLD

SCHEMA = TuningSchema(
    "Toy",
    "FLOAT",
    "portable",
    1,
    (TuningParameter("tile.m", 8, 1, 2**40), TuningParameter("tile.n", 4, 1, 100)),
)


def parse_tuning(options):
    return read_tuning(options, Inspected(options.runtime, None, {}))


def sets(*texts, cached=None):
    request = TuningRequest(SCHEMA, parse_axes(SCHEMA, texts))
    return [tuple(values.values()) for values in request.sets({"Toy/FLOAT": cached or {}})]


@pytest.mark.parametrize(
    ("listed", "values"),
    [
        ("default,1,2", [8, 1, 2]),
        ("1,DEFAULT,2", [8, 1, 2]),
        ("2,1", [8, 2, 1]),
        ("8,default,2,2", [8, 2]),
        (" 1_024 , 3 ,", [8, 1024, 3]),
        ("1..4+1", [8, 1, 2, 3, 4]),
        ("5..9", [8, 5, 6, 7, 9]),
        ("1024..5000*2,7", [8, 1024, 2048, 4096, 7]),
        ("default", [8]),
    ],
)
def test_the_baseline_comes_first_and_equal_values_merge(listed, values):
    assert sets(f"tile.m={listed}") == [(value,) for value in values]


def test_several_parameters_multiply_and_the_last_varies_fastest():
    assert sets("Tile.N=5", "tile.m=1,2") == [(4, 8), (4, 1), (4, 2), (5, 8), (5, 1), (5, 2)]


def test_default_is_the_cached_value_where_there_is_one():
    assert sets("tile.m=default,8,16", cached={"tile.m": 16}) == [(16,), (8,)]


def test_the_limit_is_4096_sets_with_the_baseline():
    assert len(sets("tile.m=1..64", "tile.n=1..64")) == 4096
    with pytest.raises(UsageError, match="65 × 64 values make 4,160"):
        sets("tile.m=101..164", "tile.n=1..64")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["tile.m"], "lacks a name or values"),
        (["tile.m=,"], "lacks a name or values"),
        (["=4"], "lacks a name or values"),
        (["tile_m=4"], "Did you mean tile.m"),
        (["tile.m=1.5"], "Give an integer"),
        (["tile.m=" + "9" * 5000], "Give an integer"),
        (["tile.m=0"], "out of range"),
        (["tile.n=1..200*2"], "tile.n=128 is out of range"),
        (["tile.m=9..1"], "is empty"),
        (["tile.m=1..9*1"], "never advances"),
        (["tile.m=1..9+0"], "never advances"),
        (["tile.m=1..999999999999+1"], "more than 4,096 values"),
        (["tile.m=1", "TILE.M=2"], "given twice"),
    ],
)
def test_bad_values_are_refused_with_the_cause(texts, message):
    with pytest.raises(UsageError, match=message):
        sets(*texts)


@pytest.mark.parametrize(("kernel", "dtype"), [("Not", "BOOL"), ("not", "9"), (" NOT ", None)])
def test_a_schema_is_found_however_it_is_spelled(kernel, dtype):
    options = RunOptions(kernel=kernel, dtype=dtype, parameters={THRESHOLD: (1,)})
    assert parse_tuning(options).tuned == TunedKernel("Not", "BOOL", "portable")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "Abss"}, "Did you mean Abs"),
        ({"dtype": "flaot"}, "Did you mean FLOAT"),
        ({"dtype": "999"}, "Unknown dtype"),
        ({"dtype": None}, "Give --dtype one of .*FLOAT"),
        ({"kernel": "Not"}, "no tuning schema for FLOAT. Give --dtype one of BOOL"),
        ({"impl": "cuda"}, "Use portable"),
        ({"kernel": "Identity"}, "has no tuning parameters"),
        ({"kernel": None}, "add --kernel"),
        ({"parameters": {}}, "add --parameter"),
    ],
)
def test_a_wrong_schema_is_refused_with_the_fix(options, message):
    valid = {"kernel": "Abs", "dtype": "FLOAT", "parameters": {THRESHOLD: (1,)}}
    with pytest.raises(UsageError, match=message):
        parse_tuning(RunOptions(**valid | options))
