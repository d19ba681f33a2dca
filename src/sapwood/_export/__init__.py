"""Export a model to SQL, ONNX and JSON-compatible dicts."""
