"""Immutable model versions and their aliases, on a folder or an object store."""
