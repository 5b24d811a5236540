"""Scores of a model on held-out clips, and their intervals."""
