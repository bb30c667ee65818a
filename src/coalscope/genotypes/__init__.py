"""Genotypes from any format, as batches of biallelic sites."""
