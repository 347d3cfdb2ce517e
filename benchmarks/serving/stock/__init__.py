"""The baseline: what Django REST Framework's tutorial would lead one to write."""
