"""One file per command, each a Python function that wires the stages together."""
