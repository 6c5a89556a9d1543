"""`mpsim export --onnx`: a model as a graph that runs without mpsim. `storage/onnx_model.py` reads it back."""
