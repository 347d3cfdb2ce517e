"""The HTTP API: parse, call a service, format."""
