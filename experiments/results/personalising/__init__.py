"""The parts of an update that only a personalised experiment has."""
