"""From genotypes to sums of the two-locus statistics in each block."""
