"""Results in, text, JSON or CSV out."""
