"""UHDB31's face identification protocols, in 2D and 3D."""
