"""The operator library and the default fusion rules, written in `.akg`."""
