"""That data as sentences and tables."""
