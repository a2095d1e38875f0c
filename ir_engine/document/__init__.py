"""Documents, their field mapping and their value types."""
