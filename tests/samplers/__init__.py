"""A package, so that `samplers` here is not the validation script of that name."""
