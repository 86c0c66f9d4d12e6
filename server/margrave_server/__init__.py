"""The Margrave server. Run it with `margrave serve` or `python -m margrave_server`."""
