"""Tests, intervals and degrees of freedom for a solved model: a module for each method."""
