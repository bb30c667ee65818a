"""The file formats of genotypes. Nothing outside this folder knows one from another."""
