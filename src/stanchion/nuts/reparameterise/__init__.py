"""Sampling the same posterior in coordinates that suit NUTS better."""
