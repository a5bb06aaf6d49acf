"""declops beside PyTorch, ONNX Runtime, JAX and NumPy. Run with `python -m benchmarks`."""
