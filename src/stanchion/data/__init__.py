"""A user's data bound to a program: converted, labelled and checked."""
