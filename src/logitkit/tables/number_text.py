"""How numbers and missing values are spelled in text files."""



#: Compared in lower case, and only in columns of numbers.
MISSING: tuple[str, ...] = ("", "na", "n/a", "n.a.", "#n/a", "#na", "nan", "-nan", "null", "none", "<na>", "\\n")
MISSING += ("?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
