"""Exact error rates from scores, and the files that hold scores."""
