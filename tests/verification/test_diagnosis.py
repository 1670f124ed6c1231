import numpy as np
import onnx
import pytest

from onnx_light.cases.folders import read_case
from onnx_light.verification import judge
from onnx_light.verification.diagnosis import diagnose
from onnx_light.verification.oracle import ORACLES
from onnx_light.verification.reproducer import case_files
from support.networks import case_of, minilm, misreading, ours, parsed

X = np.random.default_rng(0).normal(size=(4, 8)).astype(np.float32)
CHAIN = """g (float[4,8] x, bool c) => (float[4,8] y) {
    a = Tanh(x)  side = Neg(x)  b = MatMul(a, w)  d = Add(b, bias)  e = Relu(d)
    f = If(c) <then_branch = t () => (float[4,8] r) { r = Mul(e, side) },
               else_branch = u () => (float[4,8] r) { r = Identity(e) }>
    parts = SplitToSequence(f)  y = ConcatFromSequence<axis = 0>(parts) }"""


def chain():
    w = np.random.default_rng(1).normal(size=(8, 8)).astype(np.float32)
    return case_of(parsed(CHAIN, w=w, bias=w[0]), {"x": X, "c": np.array(True)})


def badly_fusing(model):
    """Drops the bias, but only where the product is no output, so that a runtime could fuse it."""
    fusable = {n.output[0] for n in model.graph.node if n.op_type == "MatMul"}
    fusable -= {each.name for each in model.graph.output}
    fuses = any(n.op_type == "Add" and n.input[0] in fusable for n in model.graph.node)
    return (misreading("bias", np.zeros_like) if fuses else ours)(model)


def saved(fault, folder):
    for path, content in case_files(fault.piece, fault.wanted):
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(content)
    return read_case("saved", folder, {})


def verified(case, open_model):
    return judge(case, [open_model(case.model)(case.data_sets[0].inputs)], open_model).verified


@pytest.mark.parametrize("make", [chain, lambda: minilm("model_quantized")], ids=["chain", "int8"])
def test_a_correct_runtime_has_no_wrong_node(make):
    diagnosis = diagnose(make(), ours, ORACLES)
    assert diagnosis.fault is None and not diagnosis.contradicts_expected


@pytest.mark.parametrize("is_sorted", [True, False])
@pytest.mark.parametrize(
    ("runtime", "nodes"),
    [(misreading("w", lambda w: w * 1.003), ["matmul2"]), (badly_fusing, ["matmul2", "add3"])],
    ids=["kernel", "fusion"],
)
def test_the_first_wrong_node_is_named_and_its_saved_case_shows_the_fault(
    runtime, nodes, is_sorted, tmp_path
):
    case = chain()
    if not is_sorted:
        case.model.graph.node.reverse()
    fault = diagnose(case, runtime, ORACLES).fault
    assert fault.node.name == nodes[-1]
    assert [node.name for node in fault.piece.nodes] == nodes
    small = saved(fault, tmp_path)
    onnx.checker.check_model(small.model, full_check=True)
    assert (verified(small, runtime), verified(small, ours)) == (False, True)


def test_a_node_that_raises_is_the_wrong_one():
    def without_relu(model):
        if any(node.op_type == "Relu" for node in model.graph.node):
            raise NotImplementedError("no Relu here")
        return ours(model)

    fault = diagnose(chain(), without_relu, ORACLES).fault
    assert fault.node.name == "relu4" and "no Relu here" in fault.message


def test_expected_outputs_that_neither_runtime_gives_are_pointed_out():
    case = chain()
    case.data_sets[0].expected[0] += 1
    diagnosis = diagnose(case, ours, ORACLES)
    assert diagnosis.fault is None and diagnosis.contradicts_expected


def test_a_trusted_runtime_that_refuses_a_piece_leaves_it_to_the_next():
    def refusing(model):
        raise NotImplementedError

    assert diagnose(chain(), badly_fusing, [refusing, *ORACLES]).fault.node.name == "add3"
    assert diagnose(chain(), ours, [refusing, *ORACLES]).fault is None
