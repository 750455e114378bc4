"""The commands. `trueward NAME` is in the module of that name, or beside its nearest relative."""
