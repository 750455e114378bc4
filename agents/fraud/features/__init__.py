"""From a transaction's fields to the row that the model sees."""
