import csv
import io

import pytest

import logitkit as lk

from .support import T


def model(level):
    return lk.fit(T.assign(x=T.x.map({0: "!", 1: level})), "y")


def test_markdown():
    assert model("<b>|*").table().splitlines()[2:] == [
        r"| x | \! | 1.00 (reference) |  |  |",
        r"|  | \<b\>\|\* | 6.00 | 2.11 to 17.03 | \<0.001 |",
    ]


def test_latex():
    assert r" & 5\% \& \textbackslash{}x\_1 & 6.00 & 2.11 to 17.03 & \textless{}0.001 \\" in model(r"5% & \x_1").table(
        "latex"
    )


def test_csv_keeps_formulas_as_text():
    _, reference, row = csv.reader(io.StringIO(model("=1+1").table("csv")))
    assert (reference[-1], row[1], float(row[2])) == ("reference", "'=1+1", pytest.approx(6))


def test_units():
    assert "| x | per 2 | 36.0 | 4.5 to 290.1 |" in lk.fit(T, "y").table(per={"x": 2}, digits=1)
