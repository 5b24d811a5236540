"""Encoders turn samples into frame features and into an embedding."""
