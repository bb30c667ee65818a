"""Each kind of input as a `Signal`, but for long-range LD, which has a folder of its own."""
