"""What an update reads, remembers and says of an experiment that never ends."""
