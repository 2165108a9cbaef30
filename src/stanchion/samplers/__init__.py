"""numpy samplers: small kernels under one driver, a `Density` in and a `Run` out."""
