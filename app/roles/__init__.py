"""Works out each field's role from a sample of events, for `trueward init` and for a replay."""
