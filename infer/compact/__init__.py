"""The Compact engine: a small frame-rate network that filters a pulse train and noise."""
