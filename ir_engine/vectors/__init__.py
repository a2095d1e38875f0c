"""Quantization, k-means and the IVF index."""
