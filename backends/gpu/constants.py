"""Bound weights, which are copied to a GPU once and stay there for as long as some instance uses them."""

from __future__ import annotations

import threading
import weakref

from akg.backends.gpu import driver
from akg.backends.gpu.device import Device, HostArray


class ResidentArray:
    """A host array that never changes, with its address on each GPU that has needed it."""

    def __init__(self, array: HostArray) -> None:
        self.array, self._lock = array, threading.Lock()
        self.addresses: dict[int, int] = {}

    def address_on(self, ordinal: int, device: Device) -> int:
        with self._lock:
            if ordinal not in self.addresses:
                address = device.allocate(max(1, self.array.nbytes))
                weakref.finalize(self, driver.release, ordinal, address).atexit = False
                device.upload(address, self.array)
                self.addresses[ordinal] = address
            return self.addresses[ordinal]


_residents: weakref.WeakValueDictionary[int, ResidentArray] = weakref.WeakValueDictionary()


def resident(array: HostArray) -> ResidentArray:
    """The same one for all instances that share the array."""
    return _residents.setdefault(id(array), ResidentArray(array))
