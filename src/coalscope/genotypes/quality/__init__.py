"""Checks of samples, sites and calls, for all methods."""
