"""When a transaction with no label comes to count as honest."""
