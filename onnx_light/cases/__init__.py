"""What can be measured: built-in cases, ONNX's node cases and users' own files."""
