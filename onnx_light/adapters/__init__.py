"""One file for each runtime, and the harness that drives them.

This package also runs under other environments' interpreters, which may have nothing but numpy and
one runtime. So its imports are relative, and it keeps to what Python 3.9 can run.
"""

# Each adapter's name, and the distributions that can provide its runtime.
BUILT_IN = {
    "native": ("onnx-light-farm",),
    "onnxruntime": ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino"),
    "openvino": ("openvino",),
}
