"""Scores a pipeline on random graphs. Run `python -m fuzz --help`."""
