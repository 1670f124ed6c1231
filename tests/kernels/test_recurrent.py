import numpy as np
import pytest

from support.kernels import check_node, run_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
OUTPUTS = {"RNN": 2, "GRU": 2, "LSTM": 3}
# With how many coefficients each takes.
ACTIVATIONS = {
    "Sigmoid": 0,
    "Tanh": 0,
    "Relu": 0,
    "Softsign": 0,
    "Softplus": 0,
    "LeakyRelu": 1,
    "Elu": 1,
    "Affine": 2,
    "ScaledTanh": 2,
    "HardSigmoid": 2,
}


def random_layer(rng, op_type, sizes=None):
    steps, batch, size, hidden = sizes or (
        rng.integers(1, 5),
        rng.choice([1, 3, 9]),
        *rng.choice([1, 5, 19], 2),
    )
    direction = str(rng.choice(["forward", "reverse", "bidirectional"]))
    count, width = 1 + (direction == "bidirectional"), GATES[op_type] * hidden

    def values(*shape, optional=True):
        given = not optional or rng.random() < 0.6
        return rng.uniform(-0.3, 0.3, shape).astype(np.float32) if given else None

    inputs = {
        "x": values(steps, batch, size, optional=False),
        "w": values(count, width, size, optional=False),
        "r": values(count, width, hidden, optional=False),
        "b": values(count, 2 * width),
        "lengths": rng.integers(0, steps + 1, batch, np.int32) if rng.random() < 0.5 else None,
        "h": values(count, batch, hidden),
    }
    attributes = {"hidden_size": int(hidden), "direction": direction}
    if op_type == "LSTM":
        inputs |= {"c": values(count, batch, hidden), "p": values(count, 3 * hidden)}
        attributes["input_forget"] = int(rng.random() < 0.3)
    if op_type == "GRU":
        attributes["linear_before_reset"] = int(rng.integers(2))
    return inputs, attributes


def random_activations(rng, op_type, attributes):
    count = max(1, GATES[op_type] - 1) * (1 + (attributes["direction"] == "bidirectional"))
    names = rng.choice(list(ACTIVATIONS), count).tolist()
    alphas = [rng.uniform(0.1, 0.5) for name in names if ACTIVATIONS[name] > 0]
    betas = [rng.uniform(0.1, 0.5) for name in names if ACTIVATIONS[name] > 1]
    lists = {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
    return {name: values for name, values in lists.items() if values}


@pytest.mark.parametrize("op_type", GATES)
def test_every_option_agrees_with_onnxruntime(op_type):
    rng = np.random.default_rng(GATES[op_type])
    for _ in range(25):
        inputs, attributes = random_layer(rng, op_type)
        if rng.random() < 0.3:
            attributes["clip"] = 0.2
        if rng.random() < 0.4 and op_type != "RNN":
            attributes |= random_activations(rng, op_type, attributes)
        constants = [name for name in "wr" if rng.random() < 0.5]
        options = {
            "outputs": OUTPUTS[op_type],
            "opset": int(rng.choice([7, 14, 22])),
            "constants": constants,
        }
        check_node(op_type, inputs, attributes, expected="onnxruntime", atol=1e-5, **options)


@pytest.mark.parametrize("op_type", GATES)
def test_layout_type_and_threads_change_only_the_arrangement(op_type):
    rng = np.random.default_rng(0)
    for sizes in [None, None, None, (6, 13, 8, 64)]:
        inputs, attributes = random_layer(rng, op_type, sizes)
        y, *states = run_node(op_type, inputs, attributes, outputs=OUTPUTS[op_type])
        check_node(op_type, inputs, attributes, outputs=["", "y_h"], expected=states[:1], atol=1e-5)
        for name, value in inputs.items():
            if value is not None and name != "lengths":
                turned = value.swapaxes(0, 1) if name in "xhc" else value
                inputs[name] = np.ascontiguousarray(turned, float)
        expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
        expected = [each.astype(float) for each in expected]
        check_node(
            op_type,
            inputs,
            attributes | {"layout": 1},
            outputs=len(expected),
            expected=expected,
            atol=1e-5,
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lengths": np.array([1, 4], np.int32)}, "sequence length 4"),
        ({"w": np.ones((3, 20, 4), np.float32)}, "W must have the shape"),
        ({"r": np.ones((1, 19, 5), np.float32)}, "R must have the shape"),
        ({"h": np.ones((1, 1, 5), np.float32)}, "must have the shape"),
    ],
)
def test_inputs_that_do_not_fit_raise(change, message):
    inputs, attributes = random_layer(np.random.default_rng(0), "LSTM", (3, 2, 4, 5))
    with pytest.raises(ValueError, match=message):
        run_node("LSTM", inputs | change, attributes)
