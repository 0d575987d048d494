"""What a space implements and inherits."""
