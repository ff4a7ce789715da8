"""What a fitted model can tell, as functions of the model and, where they need them, of rows."""
