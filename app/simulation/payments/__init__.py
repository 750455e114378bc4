"""A world of card payments, whose fraudsters see only decisions, and probe them."""
