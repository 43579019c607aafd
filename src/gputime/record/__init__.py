"""Runs a program under the collector, and seals its streams into tables."""
