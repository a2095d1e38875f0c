"""Hybrid ranking: BM25 retrieves a small pool of documents, and a sum of signals reranks it.

`pipeline` runs the stages. `query_terms` weighs the query, `first_stage` retrieves, `passage_selection` finds a pooled
document's best passage, `features` reads it, `signals` turns features into score components, and `reranker` combines
them. In the kernels, `document` is an index into the pool, and `term` is a row of the term table (`scoring.bm25`).
"""
