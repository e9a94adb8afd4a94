"""Internal: what this machine has, the plan for it, and what to do when that plan fails."""
