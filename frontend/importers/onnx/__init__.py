"""ONNX models as Graphs that call the library. `loading` is the way in; the other modules need the package onnx."""
