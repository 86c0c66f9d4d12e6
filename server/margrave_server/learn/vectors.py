"""Vector arithmetic for compiled loops, where NumPy's would allocate or call BLAS."""

from margrave_server.learn.arrays import Floats
from margrave_server.learn.compiled import subroutine


@subroutine
def inner(left: Floats, right: Floats) -> float:
    """`right` may be the longer."""
    total = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total
