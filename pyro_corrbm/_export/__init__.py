"""A fitted classifier as ONNX graphs, with a predictor that needs neither PyTorch nor this package."""
