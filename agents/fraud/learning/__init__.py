"""Learning from labels, and keeping the model and its versions."""
