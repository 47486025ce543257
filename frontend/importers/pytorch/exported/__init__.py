"""Models that `torch.export.save` wrote, as Graphs.

PyTorch's own loader unpickles parts of the file and evaluates others as Python, so a file can make it run any code.
This reads only the file's JSON and its raw tensors, and calls only ATen's operators and arithmetic on sizes.
"""
