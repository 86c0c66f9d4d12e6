"""Thin gRPC adapters around the service."""
