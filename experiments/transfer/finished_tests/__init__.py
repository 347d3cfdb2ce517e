"""The verdict on a test that ran elsewhere, from its file. No Django."""
