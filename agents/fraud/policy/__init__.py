"""From a score to a decision: thresholds, rules and lists."""
