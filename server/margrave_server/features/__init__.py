"""Typed columns to a numeric matrix: matching by name, gaps, categories and scaling."""
