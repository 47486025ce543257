"""An automatic kernel generator for deep learning."""
