"""A branch-free polynomial 2^x, for scalars in loops that LLVM vectorises and for vectors."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from margrave_server.learn.kernels.lanes import IN_ORDER, Lanes, operation

LOG2_E = 1 / math.log(2)
# The largest relative error of `exp2` in float32.
SINGLE_ERROR = 4e-7

# 2^r on [−½, ½], lowest power first: interpolated at Chebyshev points for float32, and Taylor's
# series for float64. Both are exactly 1 at r = 0.
_POLYNOMIALS = {
    32: (1.0, 0.69314718056, 0.24022349038, 0.05550381014, 0.00966636852, 0.00133813025),
    64: tuple(math.log(2) ** power / math.factorial(power) for power in range(13)),
}


@operation
def exp2(_: Any, x: Any) -> Any:
    """2^x in the precision of x, for x below 127 (1023 in float64).

    It is zero where the result would underflow, and at NaN.
    """
    count = x.count if isinstance(x, Lanes) else None
    scalar = x.dtype if count else x
    limits = np.finfo(scalar.name)
    bias = limits.maxexp - 1

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        real = context.get_value_type(x)
        integer = ir.IntType(scalar.bitwidth)
        integer = ir.VectorType(integer, count) if count else integer

        def constant(kind: Any, value: float) -> Any:
            return kind([value] * count if count else value)

        floor = constant(real, -bias)
        clamped = builder.select(builder.fcmp_ordered(">", given[0], floor), given[0], floor)
        # Adding this rounds to a whole number n, and leaves n + bias in the lowest bits.
        rounder = constant(real, 1.5 * 2.0**limits.nmant + bias)
        rounded = builder.fadd(clamped, rounder, flags=IN_ORDER)
        whole = builder.fsub(rounded, rounder, flags=IN_ORDER)
        rest = builder.fsub(clamped, whole, flags=IN_ORDER)
        *lower, value = (constant(real, term) for term in _POLYNOMIALS[scalar.bitwidth])
        for term in reversed(lower):
            value = builder.fadd(builder.fmul(value, rest, flags=IN_ORDER), term, flags=IN_ORDER)
        power = builder.shl(builder.bitcast(rounded, integer), constant(integer, limits.nmant))
        return builder.fmul(value, builder.bitcast(power, real), flags=IN_ORDER)

    return x(x), emit
