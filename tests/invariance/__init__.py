"""One seeded harness: draw a messy analysis, change what must not matter, and compare every public output.

`python -m tests.invariance FIRST LAST` runs a range of seeds. A feature joins it with a line in `cases` for its
options or terms, in `outputs` for what it reports, and in `changes` for any threshold that it adds. A new kind
of table or file gets a line in `forms`.
"""
