"""The default encoder: a convolutional network that is trained on sound made from formulas."""
