"""Choosing a classifier when those who label its data have a stake in the choice.

A rule is strategy-proof if no party can lower its own errors by lying about labels. Its ratio
bounds the errors of its choice, as a multiple of the fewest that any candidate makes. Each rule
takes a table of errors, with a row for each party and a column for each candidate. Ties go to the
earlier candidate.

References:
    Meir, Procaccia and Rosenschein (2012). Algorithms for Strategyproof Classification.
    Meir, Almagor, Michaely and Rosenschein (2011). Tight Bounds for Strategyproof Classification.
"""
