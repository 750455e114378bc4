"""What the crowd and experts pipelines share: their events, and their projects' keys."""
