import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from onnx_light.cases.builtin.inputs import numpy_type
from onnx_light.runtime.registry import available_isas
from support.accuracy import floats_by_bits
from support.kernels import run_node

NOT_NUMBERS = ("UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128")
NUMBERS = [name for name in TensorProto.DataType.keys() if name not in NOT_NUMBERS]  # noqa: SIM118
INTEGERS = [name for name in NUMBERS if "INT" in name]
FLOAT8S = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]
NARROW = ["FLOAT16", "BFLOAT16", *FLOAT8S, "FLOAT6E2M3", "FLOAT6E3M2", "FLOAT4E2M1"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def cast(x, to, isa=None, **attributes):
    attributes["to"] = TensorProto.DataType.Value(to)
    return run_node("Cast", {"x": x}, attributes, isa=isa, opset=28)[0]


def assert_same(got, expected):
    """Equal as numbers, with NaN equal to NaN and the sign of a zero."""
    assert got.dtype == expected.dtype
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def every_value(name):
    dtype = numpy_type(name)
    codes = np.arange(1 << ml_dtypes.finfo(dtype).bits)
    return codes.astype(f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("source", NUMBERS)
def test_values_that_both_types_hold_survive_a_cast_between_any_two(source):
    def survives(values, name):
        return values[values.astype(numpy_type(name)).astype(np.float32) == values]

    candidates = np.tile(np.float32([-128, -6, -2, -1, 0, 0.5, 1, 2, 3, 4, 6, 96, 192, 2**30]), 50)
    for target in NUMBERS:
        values = survives(survives(candidates, source), target)
        got = cast(values.astype(numpy_type(source)), target)
        assert_same(got, values.astype(numpy_type(target)))


@pytest.mark.parametrize("isa", available_isas())
@pytest.mark.parametrize("name", [*NARROW, "FLOAT8E8M0"])
def test_every_code_of_a_narrow_float_widens_exactly(name, isa):
    assert_same(cast(every_value(name), "FLOAT", isa), every_value(name).astype(np.float32))


@pytest.mark.parametrize("isa", available_isas())
@pytest.mark.parametrize("name", NARROW)
def test_floats_round_to_nearest_even_at_every_boundary(name, isa):
    values = np.unique(every_value(name).astype(np.float64))
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    beside = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    x = np.concatenate([ties, *beside, floats_by_bits(0, 1 << 32, 1 << 19)])
    if "FLOAT6" in name or "FLOAT4" in name:
        x = x[~np.isnan(x)]  # They have no NaN.
    assert_same(cast(x, name, isa, saturate=0), x.astype(numpy_type(name)))


@pytest.mark.parametrize("name", FLOAT8S)
def test_by_default_a_float8_saturates(name):
    largest = float(ml_dtypes.finfo(numpy_type(name)).max)
    got = cast(np.float32([1e9, -1e9, np.inf, -np.inf, np.nan]), name)
    np.testing.assert_array_equal(got.astype(float), [largest, -largest] * 2 + [np.nan])


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("up", [1, 2, 2, 2]), ("down", [1, 1, 1, 1]), ("nearest", [1, 1, 2, 2])],
)
def test_e8m0_follows_its_round_mode(mode, expected):
    got = cast(np.float32([1, 1.25, 1.5, 1.75]), "FLOAT8E8M0", round_mode=mode)
    assert got.astype(float).tolist() == expected


def test_a_double_is_rounded_to_float16_only_once():
    assert cast(np.float64([1 + 2**-11 + 2**-40]), "FLOAT16")[0] == 1 + 2**-10


@pytest.mark.parametrize("source", [n for n in INTEGERS if numpy_type(n).kind in "iu"])
def test_integers_keep_their_low_bits(source):
    x = np.random.default_rng(0).integers(-(2**63), 2**63, 700).astype(numpy_type(source))
    for target in INTEGERS:
        limits = ml_dtypes.iinfo(numpy_type(target))
        wrapped = [(int(v) - limits.min) % 2**limits.bits + limits.min for v in x]
        assert [int(v) for v in cast(x, target)] == wrapped, target


@pytest.mark.parametrize("isa", available_isas())
def test_floats_truncate_to_integers(isa):
    x = np.linspace(-120, 120, 1001, dtype=np.float32)
    for target in ("INT8", "INT16", "INT32", "INT64", "BOOL"):
        assert_same(cast(x, target, isa), x.astype(numpy_type(target)))


@pytest.mark.parametrize("target", ["FLOAT", "INT8"])
def test_a_cast_larger_than_the_cache_is_whole(target):
    x = np.arange(-2_000_000, 2_000_003)
    x[1_000_001] = 2**60 + 2**36 + 1
    assert np.array_equal(cast(x, target), x.astype(numpy_type(target)))


def test_text_is_read_in_every_form_that_the_specification_names():
    text = np.array(["3.14", " +1E8", "-1e-5", "+INF", "-inf", "NaN", "1e999", "-1e-999"], object)
    expected = [3.14, 1e8, -1e-5, np.inf, -np.inf, np.nan, np.inf, -0.0]
    assert_same(cast(text, "DOUBLE"), np.float64(expected))
    assert cast(np.array(["9007199254740993", "100.5"], object), "INT64").tolist() == [
        2**53 + 1,
        100,
    ]


@pytest.mark.parametrize("text", ["Hello", "", "1.5x", "+-1"])
def test_text_that_is_no_number_raises(text):
    with pytest.raises(ValueError, match="is not a number"):
        cast(np.array([text], object), "FLOAT")


@pytest.mark.parametrize("name", ["FLOAT", "DOUBLE", "FLOAT16", "INT64", "UINT64"])
def test_numbers_survive_a_trip_through_text(name):
    x = np.frombuffer(np.random.default_rng(0).bytes(4000), numpy_type(name))
    np.testing.assert_array_equal(cast(cast(x, "STRING"), name), x)


def test_bit_cast_refuses_a_type_of_another_width():
    with pytest.raises(ValueError, match="differ in width"):
        run_node("BitCast", {"x": np.zeros(4, np.float32)}, {"to": TensorProto.INT64})
