"""A replay of transactions, and its backtest."""
