"""An encoder with its heads: training, storing, exporting, and the Python interface."""
