"""Results laid out for a page: tables, bars and charts."""
