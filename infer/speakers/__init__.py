"""Find who is speaking when."""
