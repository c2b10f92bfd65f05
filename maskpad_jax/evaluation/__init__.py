"""A model and a split in, scores out."""
