"""State transitions. No other package updates `Run.state`, `Trial.state` or a trial's lease."""
