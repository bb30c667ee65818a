"""Chromosomes, maps, masks, samples and spectra, each with its reader."""
