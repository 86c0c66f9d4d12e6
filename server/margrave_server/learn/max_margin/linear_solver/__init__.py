"""Exact linear support vector machines."""

from margrave_server.learn.max_margin.linear_solver.pairs import DEFAULT_TOLERANCE, solve_pairs

__all__ = ["DEFAULT_TOLERANCE", "solve_pairs"]
