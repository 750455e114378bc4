"""Consensus, reputations and scores from a crowd's reports, without ground truth.

`consensus.Consensus` is the base of the models: `dawid_skene.DawidSkene` for labels, and
`forecasts.LogOddsPool` for probabilities. `scores.score` is surrogate scoring.
"""

LEAST_SHARE = 1e-3
"""What a prior gives a class that it does not name."""
