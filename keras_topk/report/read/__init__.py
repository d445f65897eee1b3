"""The user's models, batches and tables, as chunks of rows."""
