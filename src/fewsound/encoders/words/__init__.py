"""The word network, which hears the order of speech sounds, whoever speaks them."""
