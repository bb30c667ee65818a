"""Histories of populations, as Demes graphs whose numbers are parameters."""
