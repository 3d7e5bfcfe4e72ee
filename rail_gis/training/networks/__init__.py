"""Network modules, their losses and their ONNX files."""
