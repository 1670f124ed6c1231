import pytest

from onnx_light.runtime.plugins.scaffold import scaffold

RELU_LOOP = "for (int64_t i = begin; i < end; ++i) y[i] = x[i] < 0 ? 0 : x[i];"


@pytest.fixture
def write_plugin(tmp_path):
    """The Relu of `plugin new`, with a statement after its loop or a declaration after its end."""

    def write(name="relu.cpp", *, after_loop="", appended="", replace=("", "")):
        source = scaffold("Relu")[1]
        assert RELU_LOOP in source and replace[0] in source
        source = source.replace(RELU_LOOP, f"{RELU_LOOP} {after_loop}").replace(*replace)
        (tmp_path / name).write_text(f"{source}\n{appended}")
        return tmp_path / name

    return write
