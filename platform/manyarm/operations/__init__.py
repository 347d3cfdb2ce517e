"""Running an installation: its tables, backups and monitoring."""
