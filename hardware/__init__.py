"""Internal: what this machine has, and which device to run on."""
