"""Coalescents, and the spectra that they predict."""
