"""Query parsing: from text to a tree of clauses. `search.matching` executes the tree."""
