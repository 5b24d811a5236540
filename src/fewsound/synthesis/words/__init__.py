"""Word-like sounds: random strings of phones, spoken by random voices."""
