"""What multiplies an encoder's matrices: PyTorch, or a runtime for its ONNX graph."""
