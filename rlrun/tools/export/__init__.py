"""Writes a policy as one ONNX file, and proves that the file matches it."""
