"""What the sums say about the arms, and how surely."""
