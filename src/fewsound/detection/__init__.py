"""Finding timed events in long or live sound."""
