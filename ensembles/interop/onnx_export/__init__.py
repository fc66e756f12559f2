"""A whole pipeline as an ONNX graph. Each module mirrors one stage of it, in float64."""
