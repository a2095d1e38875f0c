"""Reading sources: files and Python mappings become batches of records."""
