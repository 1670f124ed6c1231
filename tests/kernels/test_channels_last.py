"""The channels-last layout: its kernels, and which nodes follow a convolution into it."""

import numpy as np
import pytest
from onnx import helper

from onnx_light.cases.builtin.models import graph_model
from onnx_light.runtime.plan import Plan
from onnx_light.runtime.registry import available_isas
from support.graphs import NO_PASSES, operators, wrong_types
from support.kernels import check_model
from support.windows import random_window, square_window, with_specials

# Around each vector length, and each width of a panel.
COUNTS = (1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 33, 48, 64, 65, 100)


class Network:
    """Starts with a node, because a convolution that is all of a model keeps its layout."""

    def __init__(self, seed, *shape):
        self.rng, self.nodes, self.constants = np.random.default_rng(seed), [], {}
        self.feeds = {"x": self.random(*shape)}
        self.x = self.add("Neg", "x")

    def random(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def name(self, value):
        if isinstance(value, str):
            return value
        name = f"c{len(self.constants)}"
        array = np.asarray(value)
        self.constants[name] = array.astype(np.float32) if array.dtype == float else array
        return name

    def add(self, op_type, *inputs, **attributes):
        names = [f"v{len(self.nodes)}_{i}" for i in range(attributes.get("num_outputs", 1))]
        self.nodes.append(helper.make_node(op_type, [*map(self.name, inputs)], names, **attributes))
        return names[0] if len(names) == 1 else names

    def conv(self, x, *shape, op_type="Conv", **attributes):
        weights = self.random(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))
        bias = [self.random(shape[op_type != "Conv"])] * self.rng.integers(2)
        return self.add(op_type, x, weights, *bias, **attributes)

    def model(self, *outputs, is_open=False):
        model = graph_model(self.nodes, self.feeds, list(outputs), self.constants)
        for axis, size in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
            if is_open and axis != 1:
                size.dim_param = f"open{axis}"
        for output in model.graph.output:
            output.type.tensor_type.ClearField("shape")
        return model

    def check(self, *outputs, is_open=False, atol=2e-5):
        """Compares with no passes on every instruction set, and returns the generic steps."""
        model = self.model(*outputs, is_open=is_open)
        expected = Plan(model, threads=1, passes=NO_PASSES).run(self.feeds)
        check_model(model, self.feeds, expected=expected, atol=atol)
        plan = Plan(model, threads=1)
        assert wrong_types(plan, self.feeds) == []
        return operators(plan)


def seeded(count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        yield seed, rng, int(rng.integers(1, 4)), *map(int, rng.choice(COUNTS, 2))


@pytest.mark.parametrize("kind", ["dense", "grouped", "depthwise"])
def test_convolutions_over_random_windows(kind):
    for seed, rng, batch, channels, filters in seeded(40):
        window, groups = random_window(rng, rank=1 + seed % 2, wide_pads=True), 1
        if kind == "grouped":
            groups, channels, filters = 3, channels % 20 + 1, max(filters, 4)
        elif kind == "depthwise":
            groups, channels, filters = channels, 1, 1
        net = Network(seed, batch, groups * channels, *window.size)
        shape = (groups * filters, channels, *window.kernel)
        y = net.conv(net.x, *shape, group=groups, **window.attributes())
        assert "ChannelsLastConv" in net.check(y, is_open=seed % 3 == 0), seed


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)])
def test_the_usual_depthwise_kernels(kernel, stride):
    for seed, rng, batch, channels, _ in seeded(8):
        window = square_window(rng.integers(7, 24, 2), kernel, stride, rng.integers(0, 4, 4))
        net = Network(seed, batch, channels, *window.size)
        y = net.conv(net.x, channels, 1, kernel, kernel, group=channels, **window.attributes())
        net.check(net.add("Tanh" if seed % 2 else "Relu", y))


def test_transposed_convolutions_over_random_windows():
    for seed, rng, batch, channels, filters in seeded(40):
        rank = 1 + seed % 2
        kernel = rng.integers(1, 6, rank)
        strides = rng.integers(1, kernel + 1)
        attributes = [
            {"pads": rng.integers(0, np.tile(kernel, 2) // 2 + 1).tolist()},
            {"output_padding": rng.integers(0, strides).tolist()},
            {"auto_pad": "SAME_UPPER"},
            {"output_shape": rng.integers(1, 20, rank).tolist()},
        ][seed // 2 % 4]
        net = Network(seed, batch, channels, *rng.integers(1, 9, rank))
        shape = (channels, filters, *kernel)
        y = net.conv(net.x, *shape, op_type="ConvTranspose", strides=strides, **attributes)
        assert "ChannelsLastConvTranspose" in net.check(y, is_open=seed % 3 == 0), seed


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
def test_pools_over_random_windows(op_type):
    for seed, rng, batch, channels, _ in seeded(30):
        window = random_window(rng, rank=1 + seed % 2, rounds_up=True, wide_pads=True)
        net = Network(seed, batch, 2, *window.size)
        net.feeds["x"] = with_specials(rng, net.feeds["x"])
        image = net.conv(net.x, channels, 2, *[1] * len(window.size))
        counting = {"count_include_pad": seed // 2 % 2} if op_type == "AveragePool" else {}
        y = net.add(op_type, image, **window.attributes(), **counting)
        assert f"ChannelsLast{op_type}" in net.check(y), seed


def squares(seed, channels=16, filters=16, size=(14, 14), pads=None, batch=1):
    net = Network(seed, batch, channels, *size)
    return net, net.conv(
        net.x, filters, channels, 3, 3, **square_window(size, 3, 1, pads).attributes()
    )


def test_winograds_method_on_any_size_and_padding():
    for seed, rng, batch, channels, filters in seeded(15):
        size, pads = rng.integers(11, 24, 2), rng.integers(0, 4, 4).tolist()
        net, y = squares(seed, 15 + channels, 15 + filters, size, pads, batch)
        net.check(net.add("HardSwish", y) if seed % 2 else y, is_open=seed % 3 == 0)


@pytest.mark.parametrize("isa", available_isas())
def test_winograds_method_runs_and_stays_near_exact_sums(isa):
    net, y = squares(0, 128, 32, (16, 16))
    bias = net.constants.get("c1", np.zeros(32)).reshape(-1, 1, 1)
    taps = square_window((16, 16), 3).taps(-net.feeds["x"].astype(float), 0)
    exact = np.einsum("tnchw,fct->nfhw", taps, net.constants["c0"].reshape(32, 128, 9)) + bias
    plan = Plan(net.model(y), threads=1, isa=isa)
    assert np.std(plan.run(net.feeds)[0] - exact) < 2e-6 * np.std(exact)
    # Only its squares let one huge pixel disturb results whose windows do not hold it.
    net.feeds["x"][0, :, 5, 5] = 1e30
    moved = np.abs(plan.run(net.feeds)[0] - exact).max(axis=(0, 1)) > 1e-3
    assert moved[7, 7]
    assert not moved[8:].any()


def test_infinity_and_nan_reach_only_the_windows_that_hold_them():
    net, y = squares(1)
    net.feeds["x"] = with_specials(net.rng, net.feeds["x"])
    net.check(net.add("Relu", net.add("Add", y, net.conv(net.x, 16, 16, 1, 1))))


ACTIVATIONS = {
    "Relu": lambda net, x: net.add("Relu", x),
    "Clip": lambda net, x: net.add("Clip", x, -0.25, 0.5),
    "LeakyRelu": lambda net, x: net.add("LeakyRelu", x, alpha=0.2),
    "HardSigmoid": lambda net, x: net.add("HardSigmoid", x, alpha=0.7, beta=0.3),
    "HardSwish": lambda net, x: net.add("HardSwish", x),
    "Elu": lambda net, x: net.add("Elu", x, alpha=0.5),
    "Gelu": lambda net, x: net.add("Gelu", x),
    "SiLU": lambda net, x: net.add("Mul", x, net.add("Sigmoid", x)),
}


@pytest.mark.parametrize("activation", ACTIVATIONS.values(), ids=ACTIVATIONS)
def test_a_block_with_an_open_batch_is_its_convolutions_alone(activation):
    net = Network(2, 2, 5, 13, 12)
    start = activation(net, net.conv(net.x, 20, 5, 3, 3, pads=[1] * 4))
    wide = activation(net, net.conv(start, 600, 20, 1, 1))
    wide = activation(net, net.conv(wide, 600, 1, 3, 3, group=600, pads=[1] * 4))
    y = activation(net, net.add("Add", start, net.conv(wide, 20, 600, 1, 1)))
    convolutions = ["ChannelsLastConv", "ChannelsLastConvChain"]
    assert net.check(y, is_open=True) == ["Neg", "Transpose", *convolutions, "Transpose"]


@pytest.mark.parametrize("tile", [1, 5, 40])
def test_any_tiles_give_the_same_result(tile):
    net, y = squares(3, 20, 70)
    y = net.add("Add", net.conv(y, 70, 70, 2, 2, auto_pad="SAME_UPPER"), y)
    model = net.model(net.add("Clip", y, -0.25, 0.5), net.add("Tanh", net.conv(y, 70, 70, 1, 1)))
    tuning = {("Conv", "FLOAT"): {f"algorithm.tile_{axis}": tile for axis in "mnk"}}
    for got, expected in zip(
        Plan(model, threads=2, tuning=tuning).run(net.feeds),
        Plan(model, threads=1, passes=NO_PASSES).run(net.feeds),
        strict=True,
    ):
        np.testing.assert_allclose(got, expected, atol=2e-5)


def test_chains_of_any_windows_run_band_by_band():
    for seed, rng, batch, *_ in seeded(12):
        net = Network(seed, batch, 3, *rng.integers(48, 64, 2))
        y = net.add("HardSwish", net.conv(net.x, 45, 3, 1, 1))
        for channels, groups in [(45, 45), (45, 1), (6, 2)][: 1 + seed % 3]:
            window = random_window(rng, rank=2, wide_pads=True)
            window.strides = rng.integers(1, 3, 2).tolist()
            shape = (45 if groups == 45 else 6, channels // groups, *window.kernel)
            y = net.add("Relu", net.conv(y, *shape, group=groups, **window.attributes()))
        steps = net.check(y, is_open=seed > 2)
        assert steps.count("ChannelsLastConvChain") == 1, seed
        assert seed <= 2 or "ChannelsLastConv" not in steps, seed


@pytest.mark.parametrize("side", [5, 60])
def test_an_inverted_residual_block_is_one_chain(side):
    net = Network(10, 2, 8, side, side)
    x = net.add("Tanh", net.add("Abs", net.conv(net.x, 8, 8, 1, 1)))
    wide = net.add("Clip", net.conv(x, 48, 8, 1, 1), 0.0, 6.0)
    wide = net.add("Clip", net.conv(wide, 48, 1, 3, 3, group=48, pads=[1] * 4), 0.0, 6.0)
    y = net.add("Add", x, net.conv(wide, 8, 48, 1, 1))
    assert net.check(y, is_open=True)[-3:] == ["Tanh", "ChannelsLastConvChain", "Transpose"]
    tuning = {("Conv", "FLOAT"): {"algorithm.tile_n": 1, "algorithm.tile_k": 8}}
    model = net.model(y, is_open=True)
    apart = Plan(model, threads=1, passes={"conv_chains": False})
    assert "ChannelsLastConvChain" not in operators(apart)
    (row_by_row,) = Plan(model, threads=2, tuning=tuning).run(net.feeds)
    np.testing.assert_allclose(row_by_row, apart.run(net.feeds)[0], atol=2e-5)


def test_a_shuffle_of_the_channels_keeps_the_layout():
    net = Network(11, 2, 3, 6, 7)
    split = net.add("Reshape", net.conv(net.x, 8, 3, 1, 1), [2, 2, 4, 6, 7])
    y = net.add("Reshape", net.add("Transpose", split, perm=[0, 2, 1, 3, 4]), [2, 8, 6, 7])
    assert net.check(net.conv(y, 5, 8, 1, 1)).count("Transpose") == 2


def normalized(net, x):
    statistics = [*(net.random(8) for _ in range(3)), net.random(8) + 2]
    return net.add("Relu", net.add("BatchNormalization", net.add("Abs", x), *statistics))


def excited(net, x):
    gate = net.add("Sigmoid", net.conv(net.add("GlobalAveragePool", x), 8, 8, 1, 1))
    return net.add("Mul", x, gate)


def resized_like(net, x):
    sizes = net.add("Mul", net.add("Shape", x), [1, 1, 2, 3])
    return net.add("Resize", x, "", "", sizes, mode="linear")


def mixed_last(net, x):
    last = net.add("Softmax", net.add("Transpose", x, perm=[0, 2, 3, 1]))
    return net.add("Add", x, net.add("Transpose", last, perm=[0, 3, 1, 2]))


FOLLOWERS = {
    "normalization": normalized,
    "squeeze and excite": excited,
    "resize to a computed shape": resized_like,
    "the model's own transposes": mixed_last,
    "constant of fewer axes": lambda net, x: net.add("Sub", net.random(6, 1), x),
    "slopes": lambda net, x: net.add("PRelu", x, net.random(8, 1, 1)),
    "scalar": lambda net, x: net.add("Div", x, 3.0),
    "channels joined": lambda net, x: net.add(
        "Concat", *net.add("Split", x, axis=1, num_outputs=2)[::-1], axis=-3
    ),
    "rows joined": lambda net, x: net.add("Concat", x, net.add("Tanh", x), axis=2),
    "slice": lambda net, x: net.add("Slice", x, [1, 0], [5, 7], [-1, 2], [1, 2]),
    "pad": lambda net, x: net.add("Pad", x, [0, 0, 1, 2, 0, 0, 3, 0], mode="reflect"),
    "pad of one axis": lambda net, x: net.add("Pad", x, [1, 2], 0.5, [3]),
    "nearest": lambda net, x: net.add("Resize", x, "", [1.0, 1.0, 2.0, 3.0]),
    "cubic": lambda net, x: net.add("Resize", x, "", [1.5, 0.7], axes=[3, 2], mode="cubic"),
    "maximum": lambda net, x: net.add("GlobalMaxPool", x),
    "mean of rows": lambda net, x: net.add("ReduceMean", x, [-2]),
    "broadcast addend": lambda net, x: net.add(
        "Add", net.conv(net.add("GlobalMaxPool", x), 8, 8, 1, 1), x
    ),
}


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("follower", FOLLOWERS.values(), ids=FOLLOWERS)
def test_the_layout_is_kept_between_convolutions(follower, is_open):
    net = Network(4, 2, 3, 6, 7)
    y = net.conv(follower(net, net.conv(net.x, 8, 3, 1, 1)), 5, 8, 1, 1)
    assert net.check(y, is_open=is_open).count("Transpose") <= 2


@pytest.mark.parametrize("axes", [[0], [1], [2], [3], [2, 3], [1, 2], [0, 2], [0, 2, 3]])
def test_reductions_that_drop_axes_keep_the_order_of_the_rest(axes):
    net = Network(5, 2, 3, 6, 7)
    net.check(net.add("ReduceSum", net.conv(net.x, 8, 3, 1, 1), axes, keepdims=0))


def test_an_image_can_also_be_an_output_or_go_to_a_node_that_cannot_follow():
    net = Network(6, 1, 4, 5, 5)
    image = net.conv(net.x, 4, 4, 1, 1)
    others = (
        net.add("Softmax", image, axis=1),
        net.add("Mul", image, "x"),
        net.add("Flatten", image),
    )
    net.check(image, *others, net.add("Shape", image, start=1, end=-1))


def test_an_addend_whose_open_sizes_turn_out_to_broadcast():
    net = Network(7, 1, 4, 5, 5)
    net.feeds["wide"] = net.random(3, 6, 5, 5)
    model = net.model(
        net.add("Tanh", net.add("Add", net.conv(net.x, 6, 4, 1, 1), "wide")), is_open=True
    )
    assert operators(Plan(model, threads=1)).count("Add") == 0
    check_model(model, net.feeds, atol=2e-5)


def test_empty_batches_and_wrong_channels():
    net = Network(8, 0, 4, 5, 5)
    net.check(net.add("MaxPool", net.conv(net.x, 6, 4, 3, 3), kernel_shape=[2, 2]), is_open=True)
    net = Network(8, 1, 4, 5, 5)
    with pytest.raises(ValueError, match=r"do not fit an input of shape .1, 4, 5, 5"):
        Plan(net.model(net.conv(net.x, 6, 3, 3, 3)), threads=1).run(net.feeds)


def test_the_pass_can_be_switched_off():
    net, y = squares(9)
    assert operators(Plan(net.model(y), threads=1, passes={"channels_last": False})) == [
        "Neg",
        "Conv",
    ]
