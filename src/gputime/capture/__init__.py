"""The stored form of a run: streams, Parquet tables and their folder."""
