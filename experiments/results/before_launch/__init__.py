"""What the data that are arriving say before there is any result."""
