"""Data as callers have it, turned into tables that travel in pieces."""
