"""A model in other forms: SQL, and tables for papers."""
