"""Finding the modes of a posterior, and weighing them."""
