"""Figures, Grad-CAM and the HTML pages."""
