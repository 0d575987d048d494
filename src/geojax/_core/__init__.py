"""Runtime support, with no mathematics."""
