import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from onnx_light.runtime.build import build_id, source_id, staleness
from onnx_light.runtime.native import PACKAGE_FOLDER, native

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def source(tmp_path):
    return Path(shutil.copytree(ROOT / "native", tmp_path / "native"))


def test_python_and_cmake_hash_the_source_alike(source):
    (source / "core" / ".#tensor.cpp").write_text("an editor's lock file")
    assert source_id(source) == build_id()
    assert staleness(source) is None


@pytest.mark.parametrize("name", ["core/tensor.h", "kernels/new.cpp", "CMakeLists.txt"])
def test_a_changed_or_new_file_makes_the_build_stale(source, name):
    with open(source / name, "a") as file:
        file.write("\n")
    assert "./dev build" in staleness(source)


def test_a_checkout_without_compiled_kernels_says_what_to_do(tmp_path):
    shutil.copytree(PACKAGE_FOLDER, tmp_path / "onnx_light", ignore=shutil.ignore_patterns("*.so"))
    command = [sys.executable, "-S", "-E", "-c", "import onnx_light.runtime.native"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "has no compiled kernels" in result.stderr and "pip install -e ." in result.stderr


def test_the_registrations_of_one_operator_agree_and_do_not_overlap():
    previous = {}
    for kernel in sorted(native.kernels(), key=lambda kernel: kernel["first_opset"]):
        name, parameters = (kernel["domain"], kernel["op_type"]), kernel["parameters"]
        schema = kernel["version"], [(p["name"], p["minimum"], p["maximum"]) for p in parameters]
        assert kernel["element_types"] and kernel["first_opset"] <= kernel["last_opset"], name
        assert all(p["minimum"] <= d <= p["maximum"] for p in parameters for d in p["defaults"])
        if name in previous:
            assert previous[name][0] == schema and previous[name][1] < kernel["first_opset"], name
        previous[name] = schema, kernel["last_opset"]


def test_the_table_of_operators_is_current():
    page = (ROOT / "docs" / "operators.md").read_text()
    if f"onnx {onnx.__version__}." not in page:
        pytest.skip("docs/operators.md was written with another release of onnx")
    script = [sys.executable, ROOT / "scripts" / "list-operators"]
    written = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    assert page == written, "run scripts/list-operators > docs/operators.md"
