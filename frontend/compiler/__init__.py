"""From sources and options to Artifacts: specialising, compiling, and the disk cache."""
