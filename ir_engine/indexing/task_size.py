"""The task size that writes and the migration share."""

BATCH_BYTES = 16 << 20  # The target input size of a task, and so of a segment.
