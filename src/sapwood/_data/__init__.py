"""Convert any input to typed columns and a schema."""
