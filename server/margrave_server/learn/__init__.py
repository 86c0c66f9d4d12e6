"""Arrays in, arrays out: kernel sums, solvers, densities and scores. No protobuf, no I/O."""
