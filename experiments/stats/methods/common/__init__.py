"""What every method is given, and the rules that hold for all of them."""
