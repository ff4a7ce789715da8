"""From anything that a user may pass to typed columns or a matrix, whole or in parts."""
