"""One parser per landmark file format. Each turns text into a `Source`."""
