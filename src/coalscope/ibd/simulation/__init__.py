"""Shared segments with a known dispersal and density."""
