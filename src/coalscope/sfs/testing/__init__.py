"""Tests of changing size against multiple mergers, and their power."""
