"""The stages, wired together: one module for each group of commands."""
