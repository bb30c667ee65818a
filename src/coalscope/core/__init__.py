"""What any part needs, with no genetics in it: errors, files, provenance and parallel work."""
