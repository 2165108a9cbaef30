"""The embedded engine: stanli, which interprets a program in this process and needs no compiler."""
