"""What follows a fit: more draws, expectations, prediction, the prior and cross-validation."""
