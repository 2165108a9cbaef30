"""A Python front end to Stan that finds the posterior fast and then checks it."""
