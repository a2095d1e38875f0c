"""Speed beside the fastest peers, and quality on public judged data."""
