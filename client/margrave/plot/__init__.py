"""Figures of results. Only these modules import matplotlib."""
