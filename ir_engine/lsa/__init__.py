"""Latent semantic analysis: the TF-IDF matrix, its SVD and the stored model."""
