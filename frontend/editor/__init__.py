"""Support for writing `.akg`: the language server, syntax highlighting, and the notebook's `%%akg`."""
