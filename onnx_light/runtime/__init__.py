"""From an ONNX model to a native plan, and what the native module says about itself."""
