"""The numerical core. It knows rows only as blocks of numbers, and nothing of tables, formulas or names."""
