"""From files of segments to a stats file."""
