"""Exact linear support vector machines."""

from margrave_server.learn.max_margin.linear_solver.pairs import solve_pairs

__all__ = ["solve_pairs"]
