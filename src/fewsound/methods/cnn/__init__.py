"""The default model, as the recipes run it."""
