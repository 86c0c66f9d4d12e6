"""What calls return: frozen records whose fields mirror the protobuf messages of the same name."""
