"""These programs make the translations' catalogues, the demo and the manual's pictures."""
