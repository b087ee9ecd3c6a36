"""Splits, measures, the ALS baseline, the report, and the papers' protocols."""
