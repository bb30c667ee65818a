"""Pairs of linked sites: their shapes, how they are counted, and what coalescents predict."""
