"""Where the rows of new data go in a program: what is computed row by row, and what from many rows at once.

The program is run once on descriptions of values (`values.py`), by `statements.py` and `expressions.py`.
"""
