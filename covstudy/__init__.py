"""Find out what goes with failure in a face matcher."""

__version__ = "0.1.0"
