import numpy as np

from akg.backends.cpu import buffers


def test_a_buffer_is_recycled_only_when_its_last_view_is_gone():
    shape, dtype = (777, 301), np.dtype(np.float32)
    view = buffers.allocate(shape, dtype)[:1].T
    address, other = view.ctypes.data, buffers.allocate(shape, dtype)
    assert address % 64 == 0
    assert not np.shares_memory(view, other)
    del view
    assert buffers.allocate(shape, dtype).ctypes.data == address
