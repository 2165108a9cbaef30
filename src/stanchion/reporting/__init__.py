"""Tables, the ArviZ tree, storage, plots and HTML, from finished draws."""
