"""Internal: all that only training needs, from recordings to a voice file."""
