"""From what the survey found to a plan for each mode: its starts, metric and step size."""
