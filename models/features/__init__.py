"""Feature rows, and the history of entities that is added to them."""
