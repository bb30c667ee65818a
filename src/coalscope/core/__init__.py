"""Shared code that holds no genetics: errors, files, provenance and parallel work."""
