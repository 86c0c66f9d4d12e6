"""Where long jobs run: local worker processes, and a Dask cluster for their parts."""
