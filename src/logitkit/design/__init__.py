"""From a user's table or arrays to numbers, through an encoder that is plain data."""
