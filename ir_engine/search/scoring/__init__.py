"""Top-k retrieval: BM25 with MaxScore over postings, and cosine similarity over theme vectors.

Read `bm25` (the formula), `maxscore` (the algorithm) and `accumulators` (its inner loops), in that order.
`addresses` is always the reader's address table (`store.address_table`), and `segment` is one of its rows.
"""
