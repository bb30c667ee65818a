"""Genealogies, spectra and genotypes with a known truth."""
