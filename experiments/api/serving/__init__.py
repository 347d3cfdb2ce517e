"""Routes that give units their arms."""
