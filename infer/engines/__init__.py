"""The engines turn features into a voice's sound."""
