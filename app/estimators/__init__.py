"""The pipelines' models, with scikit-learn's interface."""
