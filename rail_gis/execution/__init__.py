"""Thread pools, Dask clusters and the result cache."""
