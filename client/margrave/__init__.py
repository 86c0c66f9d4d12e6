"""Margrave's SDK: fit, store and call max-margin and Parzen Bayes classifiers."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so that `margrave --help` is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
