"""What operators read of the fraud pipeline, and change in it."""
