"""Convert a voice while it speaks: blocks in, blocks out, and no input or output of its own."""
