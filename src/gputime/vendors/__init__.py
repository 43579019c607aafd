"""What is particular to one vendor or API."""
