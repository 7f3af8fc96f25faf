"""From a formula and a table to the model's rows and their cross-products."""
