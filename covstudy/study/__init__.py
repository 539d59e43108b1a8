"""The commands, as Python functions. They hand tables between the subpackages."""
