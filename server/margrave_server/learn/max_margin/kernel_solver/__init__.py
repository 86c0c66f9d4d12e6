"""The working-set solver for kernel machines."""

from margrave_server.learn.max_margin.kernel_solver.pairs import solve_pairs

__all__ = ["solve_pairs"]
