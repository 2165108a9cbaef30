"""Stan text to a tree, what depends on what, and rewrites back to text."""
