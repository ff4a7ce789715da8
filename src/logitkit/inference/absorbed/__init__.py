"""Fixed effects: the estimate, what it leaves undetermined, and values for the levels that are set aside."""
