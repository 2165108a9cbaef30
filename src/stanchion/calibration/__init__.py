"""Simulation-based calibration: whether a model and its sampler recover the values that made the data."""

from stanchion.calibration.outcome import Calibration
from stanchion.calibration.simulation import calibrate

__all__ = ["Calibration", "calibrate"]
