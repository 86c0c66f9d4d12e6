"""Support vector machines: the solvers, and the model built on them."""
