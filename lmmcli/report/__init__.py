"""Results to tidy tables, and those to text, JSON, CSV, Parquet or HTML."""
