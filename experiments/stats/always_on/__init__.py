"""Arms whose worth moves: what each is worth now, and the traffic that it earns."""
