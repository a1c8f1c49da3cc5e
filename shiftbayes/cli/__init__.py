"""Argument parsing and printing. Commands import their libraries late, to keep `--help` quick."""
