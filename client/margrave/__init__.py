"""Margrave's SDK: fit, store and call max-margin and Parzen Bayes classifiers."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so that `margrave --help` is quick.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
# It needs an extra, and `from margrave import *` would hide scikit-learn behind it.
__all__.remove("sklearn")


def __dir__() -> list[str]:
    return __all__
