"""Stubs generated from protos/margrave/v1 by scripts/generate_stubs.py."""
