"""General utilities that are independent of search."""
