"""Pages that analyse, import and export files."""
