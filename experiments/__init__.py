"""The product, in folders named for what it does. docs/architecture.md is the map."""
