"""LD from 0.1 cM out to whole chromosomes, and between them: the last few hundred generations."""
