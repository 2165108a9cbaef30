"""What every layer shares: errors, the density protocol, the run record, and files."""
