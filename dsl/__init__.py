"""From `.akg` text to scheduled kernels. Nothing here knows a device."""
