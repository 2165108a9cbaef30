"""The cross-check: a fit set beside independent answers, with a verdict."""

from stanchion.checking.check import Check
from stanchion.checking.procedure import crosscheck

__all__ = ["Check", "crosscheck"]
