"""Collocations, tag filters and burstiness."""
