"""From a review to the results and sentences that people read."""
