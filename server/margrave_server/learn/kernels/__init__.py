"""The tiled kernel sum that solvers, predictions, densities and scores are built on."""
