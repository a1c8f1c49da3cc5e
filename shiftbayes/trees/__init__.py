"""Dated trees as arrays: reading, checking, clades and writing."""
