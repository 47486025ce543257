"""The backend behind `torch.compile`. Its public names are in `akg.pytorch`."""
