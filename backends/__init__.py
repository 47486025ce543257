"""The plugin API, and the built-in backends as ordinary plugins."""
