"""Tokenization, normalization and stemming."""
