"""What low depth, a caller's thresholds and filters on quality did to the calls, and the remedy."""
