"""The computed data as sentences and tables."""
