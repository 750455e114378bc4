"""A replay of forecasts and their outcomes."""
