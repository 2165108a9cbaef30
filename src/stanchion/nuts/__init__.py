"""A fit by NUTS, from the search for modes to repair. `pipeline.sample` is the whole of it."""
