"""Array algorithms that know no space."""
