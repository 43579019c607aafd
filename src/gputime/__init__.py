"""`time` for GPU programs."""
