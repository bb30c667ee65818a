"""From a stats file to a result."""
