"""Sound made from formulas."""
