"""Units' outcomes as the sums that every estimate starts from."""
