"""The Delta tables of a store: runs, models and outputs."""
