"""Made-up experiments with a known truth, played through `review`."""
