"""Resampling schemes and p-values, independent of any statistic."""
