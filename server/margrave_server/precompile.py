"""`python -m margrave_server.precompile` fills numba's cache, as the build of an image does."""

import importlib

from margrave_server.learn.compiled import compile_all
from margrave_server.service.backend import JOB_MODULES

if __name__ == "__main__":
    for module in JOB_MODULES:
        importlib.import_module(module)
    compile_all(serving_only=False)
