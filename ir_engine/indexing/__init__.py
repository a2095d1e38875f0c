"""Building, updating, merging and refitting an index. `operations` has the entry points."""
