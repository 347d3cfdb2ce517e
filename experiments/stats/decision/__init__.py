"""One review of an experiment: its next weights, its verdict and the words for it."""
