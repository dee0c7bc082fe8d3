import csv
import io

import numpy as np

from app.formats.csv_out import write_csv


def test_formulas_stay_text_and_numbers_stay_numbers():
    row = ["=1+1", " @x", "-1+1", "+A1", "\t=1", "-1", -1, -2.5e-9, True, None, 'é,"\n']
    header, cells = csv.reader(io.StringIO(write_csv(["=a", "b"], [[cell] for cell in row]).decode()))
    assert header == ["'=a", "b"]
    assert cells == ["'=1+1", "' @x", "'-1+1", "'+A1", "'\t=1", "-1", "-1", "-2.5e-09", "true", "", 'é,"\n']


def test_an_array_keeps_every_digit_and_true_is_not_one():
    numbers = np.array([[0.1 + 0.2, 0], [-1e-300, 0], [np.nan, 0]])[:, 0]
    _, *rows = csv.reader(io.StringIO(write_csv(["a", "b"], [numbers, [1, True, 1.0]]).decode()))
    assert rows == [["0.30000000000000004", "1"], ["-1e-300", "true"], ["", "1.0"]]
