"""Every operator beside ONNX Runtime, at a small and a large size. See `sweep.py`."""
