"""Differential privacy: mechanisms, their accounting and their audit.

A mechanism M is (epsilon, delta)-private if, for any set S of outputs and any data sets D and D'
where one row is replaced by another,

    P(M(D) in S) <= exp(epsilon) P(M(D') in S) + delta

Each mechanism is built from public numbers, states its `cost`, and reads the data only in
`release`. The examples use seeded noise so that they repeat; real releases use `SecureNoise`.
"""
