"""Fingerprinted jobs, locks, workers and launchers. Nothing here knows about audio."""
