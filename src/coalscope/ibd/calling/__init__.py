"""The errors that callers of segments make."""
