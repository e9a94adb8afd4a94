"""Convert clips, songs, typed text and live sound into a voice."""
