"""A capture in, typed results out."""
