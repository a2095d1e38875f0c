"""Duplicate detection. `pipeline` lists the stages; it imports `report`, which imports the stages' result types."""
