"""R-hat, ESS, findings and agreement tests, on plain arrays."""
