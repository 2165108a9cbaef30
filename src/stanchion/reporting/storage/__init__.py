"""A fit as one netCDF file. docs/saving.md describes the format."""

from stanchion.reporting.storage.netcdf import load, save

__all__ = ["load", "save"]
