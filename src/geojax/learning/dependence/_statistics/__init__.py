"""The statistics behind the dependence tests."""
