"""Word vectors from PPMI, random indexing or LSA, and the ranking of words by burstiness."""
