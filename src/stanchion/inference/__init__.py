"""From a program and its data to trustworthy draws: survey, warm-up, mode weights, repair and prediction."""
