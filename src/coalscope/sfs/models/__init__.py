"""Coalescents and finite populations, their names, and their exact expected spectra."""
