"""Bayes' rule on class densities that are means of Gaussians on the rows."""
