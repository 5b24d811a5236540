"""Sounds from formulas, batched in torch: knobs set a gesture, a voice plays it, filters and a room colour it."""
