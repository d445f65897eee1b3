"""From chunks of rows to row scores, sums and estimates, as plain data."""
