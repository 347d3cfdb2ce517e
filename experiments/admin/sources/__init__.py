"""The pages for SQL sources."""
