"""Find the lead singer in a song's vocals, and what they sing."""
