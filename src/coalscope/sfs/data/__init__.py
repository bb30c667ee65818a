"""From genotypes to frequency spectra."""
