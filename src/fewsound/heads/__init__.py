"""Heads are fitted in closed form on an encoder's output. None knows which encoder made it."""
