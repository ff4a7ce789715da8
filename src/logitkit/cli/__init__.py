"""The command line: a thin layer on `fit` and `Model`. It imports the engine only once a command runs."""
