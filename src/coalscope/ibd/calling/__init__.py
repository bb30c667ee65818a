"""Segments from genotypes, and the errors that any caller of segments makes."""
