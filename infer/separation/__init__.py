"""Split a song into its vocals and its backing."""
