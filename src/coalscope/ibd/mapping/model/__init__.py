"""A landscape as a grid of demes, and the segments that it predicts."""
