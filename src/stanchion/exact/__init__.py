"""Posteriors without sampling: conjugate families and deterministic quadrature."""
