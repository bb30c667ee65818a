"""This release's number, which every output records."""

VERSION = "0.3.0"
