"""Codes for what is summed over a pair's columns, and what is then made of the sum.

`fastpr._engine.bank` mirrors them.
"""

cdef enum Measure:
    DOT
    SQUARED
    ABSOLUTE
    LARGEST  # absolute difference
    UNEQUAL  # a count
    CHI_SQUARED
    MINKOWSKI  # with its root taken
    JACCARD  # of rows of 0 and 1 that end with their sum
    LESSER  # of the two values, from which ABSOLUTE follows
    PAIRED  # DOT, plus a term of each row's own; see `add_column_pair`
    # Only `Exact` has these. Each is the squared distance between transformed rows.
    ANGULAR
    HAVERSINE
    MAHALANOBIS

cdef enum Form:
    IDENTITY  # gamma * x
    ROOT  # gamma * sqrt(x)
    DECAY  # exp(-gamma * x)
    POWER  # (gamma * x + coef0) ** degree
    TANH  # tanh(gamma * x + coef0)
    ARC  # the angle whose squared chord is x
    RUNG  # DECAY, squared `degree` times
