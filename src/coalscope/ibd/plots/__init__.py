"""The figures of an ibd result."""
