"""Plug-ins in an Evaluator."""

import subprocess

import numpy as np
import pytest

from onnx_light import Evaluator
from onnx_light.cases.loading import load_case
from onnx_light.errors import UsageError
from onnx_light.runtime.plugins.building import INCLUDE_FOLDER, library_for
from onnx_light.runtime.plugins.scaffold import scaffold
from onnx_light.sweep.vetting import vetting_cases
from onnx_light.verification import judge
from support.networks import parsed

WRITTEN = ("Softmax", "Relu", "Add", "MatMul", "LayerNormalization")
RELU = parsed("g (float[n] x) => (float[n] y) { y = Relu(x) }")
X = {"x": np.float32([-1, 2, -3])}


@pytest.fixture(scope="module")
def scaffolds(tmp_path_factory):
    """All in one file, which compiles once."""
    path = tmp_path_factory.mktemp("plugins") / "all.cpp"
    path.write_text("".join(scaffold(op)[1] for op in (*WRITTEN, "Conv", "my.domain.Copy")))
    return path


def implementations(evaluator, feeds):
    return [(step.op_type, step.implementation) for step in evaluator.plan.steps(feeds)]


@pytest.mark.parametrize("operator", WRITTEN)
def test_a_new_plugin_is_right_on_every_case_of_its_operator(operator, scaffolds):
    ran = 0
    # The largest would take a plain kernel long.
    for ref in (r for r in vetting_cases([operator]) if max(r.dims.values(), default=0) < 300):
        case = load_case(ref)
        evaluator = Evaluator(case.model, 2, plugins=[scaffolds])
        outputs = [evaluator.run(None, each.inputs) for each in case.data_sets]
        assert judge(case, outputs, None).verified, ref.name
        ran += (operator, "mine") in implementations(evaluator, case.data_sets[0].inputs)
    assert ran >= 5


def test_no_fusion_or_folding_hides_a_node_and_a_declined_one_stays_ours(scaffolds):
    random = np.random.default_rng(0)
    model = parsed(
        """g (float[1,2,3,4] x) => (float[1,2,3,4] y) {
            c = Conv(x, k)  r = Relu(c)  folded = Relu(w)
            p = MatMul(r, folded)  y = Add(p, b) }""",
        **{
            name: random.normal(size=shape).astype(np.float32)
            for name, shape in {"k": (2, 2, 1, 1), "w": (4, 4), "b": (4,)}.items()
        },
    )
    feeds = {"x": random.normal(size=(1, 2, 3, 4)).astype(np.float32)}
    evaluator = Evaluator(model, 1, plugins=[scaffolds])
    theirs = [op for op, name in implementations(evaluator, feeds) if name == "mine"]
    assert theirs == ["Relu", "Relu", "MatMul", "Add"]
    expected = Evaluator(model, 1).run(None, feeds)
    np.testing.assert_allclose(evaluator.run(None, feeds), expected, atol=1e-5)
    chosen = Evaluator(model, 1, plugins=[scaffolds], implementations={"Relu": "portable"})
    assert ("Relu", "mine") not in implementations(chosen, feeds)


def test_a_node_that_a_pass_takes_beyond_its_specification_stays_ours(scaffolds):
    """Here a product of FLOAT by weights that are still FLOAT16."""
    random = np.random.default_rng(0)
    x, w = random.normal(size=(2, 8, 8)).astype(np.float16)
    model = parsed("g (float16[8,8] x) => (float16[8,8] y) { p = MatMul(x, w)  y = Exp(p) }", w=w)
    got = Evaluator(model, 1, plugins=[scaffolds]).run(None, {"x": x})
    np.testing.assert_array_equal(got, Evaluator(model, 1).run(None, {"x": x}))


def test_a_plugin_adds_an_operator_in_a_domain_of_its_own(scaffolds):
    model = parsed("g (float[n] x) => (float[n] y) { c = my.domain.Copy(x)  y = Neg(c) }")
    model.opset_import.add(domain="my.domain", version=1)
    assert Evaluator(model, 1, plugins=[scaffolds]).run(None, X)[0].tolist() == [1, -2, 3]


def test_a_parameter_reaches_the_kernel_and_its_threads_are_ours(scaffolds):
    feeds = {"x": np.ones(640, np.float32)}
    for grain, tasks in ((64, 10), (640, 0)):
        tuning = {("Relu@mine", "FLOAT"): {"elements_per_task": grain}}
        evaluator = Evaluator(RELU, 2, plugins=[scaffolds], tuning=tuning)
        evaluator.run(None, feeds)
        assert evaluator.plan.counters().tasks == tasks


def test_a_write_outside_the_output_or_an_exception_is_an_error(write_plugin):
    faults = 'if (end == 3) y[end] = 0; if (end == 4) y[-1] = 0; ol::check(end != 5, "not five");'
    evaluator = Evaluator(RELU, 1, plugins=[write_plugin(after_loop=faults)])
    for size, said in ((3, "past the end"), (4, "before the start"), (5, "not five")):
        with pytest.raises(ValueError, match=f"Relu.*'mine'.*{said}"):
            evaluator.run(None, {"x": np.ones(size, np.float32)})
    assert evaluator.run(None, {"x": np.float32([-1])})[0].tolist() == [0]


IN_C = """#include <onnx_light/plugin.h>
static const char* run(const void* state, OlRun* run) { (void)state, (void)run; return 0; }
static const OlKernel kernel = {"", "Relu", "%s", 1, 99, 2, 0, 0, 0, 0, run, 0};
const OlPlugin* onnx_light_plugin(void) {
  static const OlPlugin plugin = {%s, 1, &kernel};
  return &plugin;
}"""


@pytest.mark.parametrize(
    ("name", "abi", "said"),
    [
        ("c", "OL_PLUGIN_ABI + 1", "c.so is refused: .*ABI version 2, .* has version 1"),
        ("portable", "OL_PLUGIN_ABI", "names the built-in kernels"),
        ("a,b", "OL_PLUGIN_ABI", "use letters"),
        ("c", "OL_PLUGIN_ABI", "made no output 0"),
    ],
)
def test_a_library_in_plain_c_is_loaded_and_checked(name, abi, said, tmp_path):
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-I{INCLUDE_FOLDER}"]
    command = ["gcc", *flags, "-x", "c", "-", "-o", tmp_path / "c.so"]
    subprocess.run(command, input=IN_C % (name, abi), text=True, check=True)
    with pytest.raises(ValueError, match=said):
        Evaluator(RELU, 1, plugins=[tmp_path / "c.so"]).run(None, X)


def test_a_library_is_cached_by_content_and_instruction_set(tmp_path):
    (first := tmp_path / "a.cpp").write_text("int f() { return 1; }")
    (second := tmp_path / "-b é.CPP").write_text("int f() { return 1; }")
    built = library_for(first)
    inode = built.stat().st_ino
    assert library_for(second) == built and built.stat().st_ino == inode
    second.write_bytes(b"\xef\xbb\xbfint f() {\r\n  return 2;\r\n}")
    assert library_for(second) != built
    with pytest.raises(UsageError, match="exports no onnx_light_plugin"):
        Evaluator(RELU, 1, plugins=[second])


@pytest.mark.parametrize(
    ("given", "op_type", "said"),
    [
        (" softmax ", "Softmax", "normalize"),
        ("TopK", "TopK", "Attribute largest = 1 (int)"),
        ("MatMulNBits", "MatMulNBits", '.domain = "com.microsoft"'),
        ("ai.onnx.ml.scaler", "Scaler", '.domain = "ai.onnx.ml"'),
    ],
)
def test_any_operator_gets_a_first_version(given, op_type, said):
    name, source, _ = scaffold(given)
    assert name == op_type and said in source


@pytest.mark.parametrize(("given", "said"), [("Sofmax", "Did you mean Softmax"), ("../x", "no op")])
def test_what_is_no_operator_is_refused(given, said):
    with pytest.raises(UsageError, match=said):
        scaffold(given)
