"""Tell apart the kinds of data that a user may pass, and open them whole or in parts."""
