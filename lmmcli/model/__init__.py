"""From data and a specification to a solved model, and what follows from it directly."""
