"""Where blocks of rows live, and how a function visits them."""
