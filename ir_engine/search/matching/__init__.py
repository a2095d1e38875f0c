"""Query execution: from a tree of clauses to the bitset of matching documents."""
