import math
from fractions import Fraction

import numpy as np
import pytest

from onnx_light.errors import UnsupportedError
from support.kernels import check_node, run_node
from support.tensors_along_axes import pick, random_axes, random_shape, random_values, seeds

COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
PIXELS = {"rtol": 1e-4, "atol": 5e-5}


def random_resize(rng, x, mode, choices=COORDINATES):
    axes = random_axes(rng, x.ndim)
    coordinates = pick(rng, choices)
    attributes = {"mode": mode, "axes": axes, "coordinate_transformation_mode": coordinates}
    inputs = {"x": x, "roi": None, "scales": None}
    if coordinates == "tf_crop_and_resize":
        inputs["roi"] = (
            np.float32([*rng.integers(-1, 3, len(axes)), *rng.integers(5, 10, len(axes))]) / 8
        )
        attributes["extrapolation_value"] = 5.0
    if rng.integers(2):
        inputs["scales"] = np.float32([pick(rng, (0.25, 0.5, 1, 1.5, 2, 3.25)) for _ in axes])
    else:
        # Simple ratios, because the reference errs where rounding moves a position off a pixel.
        lengths = [x.shape[axis] for axis in axes]
        inputs["sizes"] = np.array([pick(rng, (1, 2, 4, n, 2 * n, 3 * n)) for n in lengths])
        if len(axes) == 1 or max(x.shape) < 10:
            attributes["keep_aspect_ratio_policy"] = pick(
                rng, ("stretch", "not_larger", "not_smaller")
            )
    return inputs, attributes


@seeds(60)
def test_resize_interpolates_as_the_reference_does(seed):
    rng = np.random.default_rng(seed)
    x = random_values(
        rng, random_shape(rng, most_elements=2000), pick(rng, ("float32", "float32", "float64"))
    )
    inputs, attributes = random_resize(rng, x, pick(rng, ("linear", "cubic")))
    attributes |= {"antialias": seed % 2, "exclude_outside": seed // 2 % 2, "cubic_coeff_a": -0.5}
    check_node("Resize", inputs, attributes, opset=19, atol=5e-6)


@seeds(60)
def test_resize_picks_the_nearest_element_as_the_reference_does(seed):
    rng = np.random.default_rng(seed)
    dtype = pick(rng, ("float32", "float32", "int32", "float16", "uint8", "int64"))
    x = random_values(rng, random_shape(rng, most_elements=2000), dtype, 0, 200)
    inputs, attributes = random_resize(
        rng, x, "nearest", [c for c in COORDINATES if c != "half_pixel_symmetric"]
    )
    check_node(
        "Resize",
        inputs,
        attributes | {"nearest_mode": ROUNDINGS[seed % 4]},
        opset=19,
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", ["half_pixel", "half_pixel_symmetric"])
@pytest.mark.parametrize(("length", "size"), [(31, 17), (9, 13), (14, 49), (7, 1), (6, 1)])
def test_a_position_exactly_on_or_between_pixels_is_rounded_exactly(
    rounding, coordinates, length, size
):
    positions = [Fraction((2 * i + 1) * length - size, 2 * size) for i in range(size)]
    shift = {"round_prefer_floor": Fraction(-1, 2), "round_prefer_ceil": Fraction(1, 2)}.get(
        rounding, 0
    )
    to_whole = math.ceil if rounding in ("ceil", "round_prefer_floor") else math.floor
    expected = np.clip([to_whole(each + shift) for each in positions], 0, length - 1)
    inputs = {"x": np.arange(length), "roi": None, "scales": None, "sizes": np.array([size])}
    attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": coordinates}
    check_node("Resize", inputs, attributes, expected=[expected])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
def test_interpolated_integers_are_rounded_and_saturate(dtype):
    x = np.array([[np.iinfo(dtype).min, np.iinfo(dtype).max] * 2, [0, 1, 2, 100]], dtype).repeat(
        2, 1
    )
    check_node("Resize", {"x": x, "roi": None, "scales": np.float32([1, 2])}, {"mode": "cubic"})


def test_doubling_repeats_each_element_at_any_width():
    for width in (1, 3, 4, 9, 16, 37):
        x = random_values(np.random.default_rng(width), (2, 9, width))
        inputs = {"x": x, "roi": None, "scales": np.float32([1, 2, 2])}
        check_node("Resize", inputs, expected=[x.repeat(2, 1).repeat(2, 2)], rtol=0, atol=0)


def test_strings_can_be_resized_only_by_picking():
    x = np.array([["a", "b" * 40]], object)
    inputs = {"x": x, "roi": None, "scales": np.float32([2, 3])}
    check_node("Resize", inputs, expected=[x.repeat(2, 0).repeat(3, 1)])
    with pytest.raises(UnsupportedError, match="nearest"):
        run_node("Resize", inputs, {"mode": "linear"})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("op_type", "opset", "scales"),
    [
        ("Upsample", 7, [2, 1.5]),
        ("Upsample", 9, [3, 2]),
        ("Resize", 10, [0.6, 2.5]),
        ("Resize", 11, [2, 0.5]),
    ],
)
def test_the_earlier_versions_agree_with_onnxruntime(mode, op_type, opset, scales):
    inputs, attributes = (
        {"x": random_values(np.random.default_rng(0), (1, 2, 9, 10))},
        {"mode": mode},
    )
    if opset == 11:
        inputs["roi"] = np.float32([])
        attributes["coordinate_transformation_mode"] = "tf_half_pixel_for_nn"
    scales = [1.0, 1.0, *map(float, scales)]
    if opset == 7:
        attributes["scales"] = scales
    else:
        inputs["scales"] = np.float32(scales)
    check_node(op_type, inputs, attributes, opset=opset, expected="onnxruntime", atol=5e-6)


@pytest.mark.parametrize(
    ("scales", "sizes", "message"),
    [
        (None, None, "exactly one"),
        ([1, 1], [2, 2], "exactly one"),
        ([2], None, "1 scales for 2 axes"),
        ([1, np.nan], None, "positive"),
        ([1, 1e30], None, "too large"),
        (None, [2, -1], "cannot be resized"),
    ],
)
def test_scales_and_sizes_that_make_no_sense_raise(scales, sizes, message):
    inputs = {
        "x": np.ones((2, 2), np.float32),
        "roi": None,
        "scales": scales and np.float32(scales),
    }
    with pytest.raises(ValueError, match=message):
        run_node("Resize", inputs | {"sizes": sizes and np.array(sizes)})


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_grid_sample_follows_the_reference_in_any_number_of_dimensions(mode, padding, rank):
    rng = np.random.default_rng(rank)
    x = random_values(rng, (2, 1, *rng.integers(2, 5, rank)), "float64" if rank == 3 else "float32")
    grid = random_values(rng, (2, *[1] * (rank - 1), 17, rank), x.dtype, -2.5, 2.5)
    for align_corners in (0, 1):
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
        check_node("GridSample", {"x": x, "grid": grid}, attributes, **PIXELS)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("channels", [3, 41])
def test_grid_sample_agrees_with_onnxruntime_on_many_points_and_channels(mode, channels):
    rng = np.random.default_rng(channels)
    inputs = {
        "x": random_values(rng, (2, channels, 9, 13)),
        "grid": random_values(rng, (2, 19, 15, 2), low=-1.2, high=1.2),
    }
    check_node("GridSample", inputs, {"mode": mode}, opset=16, expected="onnxruntime", **PIXELS)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("padding", "value"), [("zeros", 0), ("border", 3), ("reflection", 3)])
def test_wild_grid_coordinates_read_only_the_image(mode, padding, value):
    x = np.full((1, 1, 1, 4), 3, np.float32)
    grid = np.float32([np.nan, np.inf, -np.inf, 1e30, -3e9] * 8).reshape(1, 1, 20, 2)
    expected = [np.full((1, 1, 1, 20), value, np.float32)]
    check_node(
        "GridSample",
        {"x": x, "grid": grid},
        {"mode": mode, "padding_mode": padding},
        expected=expected,
    )


@seeds(8)
def test_affine_grid_follows_the_reference(seed):
    rng = np.random.default_rng(seed)
    rank = 2 + seed % 2
    theta = random_values(rng, (3, rank, rank + 1), pick(rng, ("float32", "float64")))
    size = np.array([3, 1, *rng.integers(2, 20, rank)])
    check_node("AffineGrid", {"theta": theta, "size": size}, {"align_corners": seed // 2 % 2})


def regions(rng, count):
    """Some reach outside an image of 12 x 14."""
    corners = rng.uniform(-4, 12, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0, 14, (count, 2))]).astype(np.float32)


@seeds(24)
def test_roi_align_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    x = random_values(rng, (2, pick(rng, (1, 9, 35)), 12, 14))
    inputs = {"x": x, "rois": regions(rng, 6), "batch_indices": rng.integers(0, 2, 6)}
    attributes = {
        "mode": pick(rng, ("avg", "avg", "max")),
        "output_height": pick(rng, (1, 3, 40)),
        "output_width": pick(rng, (2, 7)),
        "sampling_ratio": pick(rng, (0, 1, 5)),
        "spatial_scale": pick(rng, (1.0, 0.5)),
    }
    if seed % 3 == 0:
        attributes["coordinate_transformation_mode"] = "output_half_pixel"
    opset = 10 if seed % 3 == 1 else 16
    check_node("RoiAlign", inputs, attributes, opset=opset, expected="onnxruntime", **PIXELS)


@seeds(8)
def test_max_roi_pool_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    x = random_values(rng, (2, (1, 9, 35, 1030)[seed % 4], 12, 14))
    rois = np.hstack([rng.integers(0, 2, (6, 1)), regions(rng, 6)]).astype(np.float32)
    attributes = {"pooled_shape": [pick(rng, (1, 3)), 7], "spatial_scale": pick(rng, (1.0, 0.5))}
    check_node(
        "MaxRoiPool", {"x": x, "rois": rois}, attributes, expected="onnxruntime", rtol=0, atol=0
    )


@pytest.mark.parametrize(
    ("image", "corner", "message"),
    [(1, 2, "batch index"), (-1, 2, "batch index"), (0, np.inf, "a region")],
)
def test_a_region_of_no_image_or_of_no_size_raises(image, corner, message):
    x, rois = np.ones((1, 1, 4, 4), np.float32), np.float32([[image, 0, 0, corner, 2]])
    with pytest.raises(ValueError, match=message):
        run_node("MaxRoiPool", {"x": x, "rois": rois}, {"pooled_shape": [2, 2]})
    with pytest.raises(ValueError, match=message):
        run_node("RoiAlign", {"x": x, "rois": rois[:, 1:], "batch_indices": np.array([image])})
