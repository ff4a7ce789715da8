"""`fit`: from the user's data and options to a model."""
