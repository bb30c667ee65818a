"""Histories of dispersal and density, and the sharing that they predict."""

from coalscope.ibd.models.histories import History

__all__ = ["History"]
