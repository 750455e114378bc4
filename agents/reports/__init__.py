"""The events that the crowd and experts pipelines both take."""
