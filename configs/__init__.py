"""Recipes. `dual.py` holds every setting, and the others are short deltas on it."""
