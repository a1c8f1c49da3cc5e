"""Faults that spreadsheets and web pages leave in tables and model files."""

import pytest

import shiftbayes as sb
from shiftbayes.cli.model_file import read_model_file
from shiftbayes.model.state_files import read_states


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file").write_text(text, encoding="utf-8")
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    ("text", "line"),
    [
        *((f"Age,T\n{age},9\n1,2\n5,3\n", 2) for age in ("", "NaN", "about 0", "#DIV/0!")),
        ("Age,T\n0,warm\n1,2\n5,3\n", 2),
        ("Age,T\n0,1\n#REF!,2\n5,3\n", 3),
        ("#N/A,9\n1,2\n5,3\n", 1),
    ],
)
def test_a_faulty_row_of_a_curve_is_no_header_or_comment(text, line, saved):
    with pytest.raises(sb.InputError, match=f"Line {line} "):
        sb.read_curve(saved(text))


@pytest.mark.parametrize("above", ["Version,2", "Version,2\nAge,T\nMa,C", "Age,T\n0,NA", "#N,1"])
def test_what_may_stand_above_a_curve(above, saved):
    curve = sb.read_curve(saved(f"{above}\n1,2\n5,3\n"))
    assert (list(curve.ages), list(curve.values)) == ([1, 5], [2, 3])


@pytest.mark.parametrize("cell", ["about 1", "1?", "1*"])
def test_a_remark_does_not_make_a_new_state(cell, saved):
    with pytest.raises(sb.InputError, match="may be the state 1"):
        read_states(saved(f"tip,state\na,0\nb,1\nc,{cell}\n"))


def test_model_files(saved):
    assert read_model_file(saved("stem_age\xa0=\xa012.5\n"))["stem_age"] == 12.5
    with pytest.raises(sb.InputError, match="is empty"):
        read_model_file(saved("\n"))
