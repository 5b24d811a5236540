"""Clips, the ways to list them, and their splits."""
