"""The two-locus statistics and the spectrum that a history predicts."""
