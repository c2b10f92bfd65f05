"""Pictures, videos, tables and label names as users save them. Nothing here imports JAX."""
