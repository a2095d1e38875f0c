"""Segments, the manifest and commits: the only code that writes an index."""
