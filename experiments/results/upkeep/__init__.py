"""What keeps frequent updates cheap: skipping those with nothing new, and keeping few snapshots."""
