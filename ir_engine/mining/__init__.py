"""Clustering, classification, word senses, the corpus map and word vectors."""
