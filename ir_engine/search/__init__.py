"""Query parsing, matching, ranking and the presentation of results. `searcher` is the entry point."""
