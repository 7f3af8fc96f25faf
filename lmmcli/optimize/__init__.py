"""Minimization of many small problems at once."""
