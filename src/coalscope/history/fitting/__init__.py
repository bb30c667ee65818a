"""From signals to a curve with its band."""
