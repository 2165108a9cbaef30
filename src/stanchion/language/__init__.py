"""Stan text to a tree, what depends on what, and rewrites back to text.

`source` gathers the text, `parser` makes the `tree` of it, and `printer` writes any node back. `program` is what the
rest of Stanchion holds: the variables, and the statements with their `dependencies`. The other files are analyses
and rewrites of a program.
"""
