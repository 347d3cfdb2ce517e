"""Files in and out: analysis of a finished test, imports, exports and bundles."""
