"""Personalising: which kinds of unit do best on which arm."""
