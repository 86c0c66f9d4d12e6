"""Conversions between Python values and protobuf messages, shared by the SDK and the server."""
