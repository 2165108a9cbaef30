"""Running NUTS as planned, on CmdStan or on the embedded engine, and evaluating a program's density."""
