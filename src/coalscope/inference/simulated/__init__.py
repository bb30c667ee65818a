"""Fits, tests and intervals for problems whose data are cheap to simulate."""
