"""Reports, figures, tables and saved results. Most are made from folders that are loaded."""

import base64
import csv
import errno
import html
import io
import json
import math
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import dendropy
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from typer.testing import CliRunner

import shiftbayes as sb
from shiftbayes.cli.app import app
from shiftbayes.report import folder as folders
from shiftbayes.report import saving
from shiftbayes.report.account import account_of
from shiftbayes.report.drawing import rendered
from shiftbayes.report.nexus import nexus_text
from shiftbayes.report.references import references_in
from shiftbayes.report.spreadsheets import csv_files
from tests.examples import DATA, SMALL

TREE = sb.parse_tree(SMALL.replace("a:", "'=a b':"))
ODD = ("it's [a];", "<script>$x^{$", "=1+1", "\t@a", "x\r\ny", '"鯨,é\x01\x00', "2", "-a\\$_b")


@pytest.fixture(scope="module")
def early(tmp_path_factory):
    folder = tmp_path_factory.mktemp("early")
    with zipfile.ZipFile(DATA / "early_results.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def unidentified():
    """Its summary holds NaN and infinity."""
    model = sb.Model(TREE, [sb.Shift(["e"], 2)], condition="all")
    with pytest.warns(sb.ConvergenceWarning):
        return sb.results_of(sb.maximize(model), model)


@pytest.fixture(scope="module")
def saved(unidentified, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    sb.save_results(unidentified, folder)
    return folder


@pytest.fixture
def copy(saved, tmp_path):
    return Path(shutil.copytree(saved, tmp_path / "copy"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def rows_in(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def texts_in(svg):
    return set(ElementTree.fromstring(svg).itertext())


def report(*arguments):
    return CliRunner().invoke(app, ["report", *map(str, arguments)], catch_exceptions=False)


def with_rates(results, rates, tree=TREE):
    summary = results.summary | {"regimes": []}
    return sb.Results(summary, tree, {"speciation": np.array(rates, float)}, {})


def tip_colours(figure, tips):
    """Read off the lines that reach the present."""
    found = {}
    for line in figure.axes[0].lines:
        ages, rows = line.get_data()
        found |= dict.fromkeys(rows[ages == 0].tolist(), to_rgb(line.get_color()))
    return np.array([found[row] for row in range(tips)])


def test_loaded_results_are_written_as_fresh_ones(unidentified, saved, tmp_path):
    loaded = sb.load_results(saved)
    assert json.loads((saved / "result.json").read_text())["parameters"]["mu_S"]["upper"] is None
    assert loaded.summary["parameters"]["mu_S"]["upper"] == math.inf
    assert json.dumps(loaded.summary) == json.dumps(unidentified.summary)
    assert loaded.tree.content_sha256 == TREE.content_sha256
    np.testing.assert_equal(loaded.branches, unidentified.branches)
    sb.save_results(loaded, tmp_path)
    assert contents(tmp_path) == contents(saved)


def test_every_column_is_kept_and_every_file_is_listed(early, tmp_path):
    results = sb.load_results(early / "search")
    results.branches["in clade"] = np.arange(15) > 3
    trees = {"tree": np.arange(2), "note": np.array(["=a", None], object)}
    saving.write_results(tmp_path, replace(results, trees=trees))
    assert set(contents(tmp_path)) < set(saving.FILES)
    loaded = sb.load_results(tmp_path)
    np.testing.assert_equal(loaded.trees, trees)
    assert loaded.posterior.identical(results.posterior)
    assert [row["note"] for row in rows_in((tmp_path / "trees.csv").read_text())] == ["'=a", ""]
    assert rows_in((tmp_path / "branches.csv").read_text())[3]["in clade"] == "True"
    assert (tmp_path / "tree.nex").read_text().count("in_clade=1") == 11


@pytest.mark.parametrize("name", ["fit", "ml", "scan", "search"])
def test_early_folders_load_whole(early, name, tmp_path):
    results = sb.load_results(early / name)
    report(early / name, "--out", tmp_path)
    for path in (early / name).iterdir():
        old, new = path.read_bytes(), (tmp_path / path.name).read_bytes()
        if path.suffix == ".csv":
            for before, after in zip(rows_in(old.decode()), rows_in(new.decode()), strict=True):
                assert list(before.items()) == [item for item in after.items() if item[0] in before]
        elif path.suffix == ".json":
            assert json.loads(old).items() <= json.loads(new).items()
    assert (results.posterior is not None) == (name in ("fit", "search"))
    if name in ("scan", "search"):
        assert results.tree.content_sha256 == TREE.content_sha256
    else:
        with pytest.raises(sb.InputError, match="without their tree"):
            sb.tree_figure(sb.load_results(tmp_path))


def test_an_early_search_keeps_its_typed_priors(early, tmp_path):
    folder = shutil.copytree(early / "search", tmp_path / "search")
    (folder / "configuration-2.toml").write_text(
        'drop = ["z"]\n[priors]\nmu_S12 = "Exponential(5)"'
    )
    given = sb.load_results(folder).summary["given"]
    assert given == {"drop": ["z"], "priors": {"mu_S": "Exponential(5)"}}


def test_drawing_saved_results_needs_no_jax(early, tmp_path):
    script = "import sys, shiftbayes as sb; sb.save_results(sb.load_results(sys.argv[1]), 'out'); "
    script += "print('jax' in sys.modules, 'matplotlib.pyplot' in sys.modules)"
    command = [sys.executable, "-c", script, early / "search"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == ["False", "False"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("result.json", None, "holds no result.json"),
        ("result.json", lambda old: old[:100], "result.json cannot be read"),
        ("result.json", lambda old: b"[1]", "result.json cannot be read"),
        ("result.json", lambda old: old.replace(b'"settings"', b'"s"'), "lacks 'settings'"),
        ("result.json", lambda old: old.replace(b'_version": 1', b'_version": 2'), "Upgrade"),
        ("arrays.npz", None, "arrays.npz is missing"),
        ("arrays.npz", lambda old: old[:-40], "arrays.npz cannot be read"),
        ("arrays.npz", lambda old: b"", "arrays.npz cannot be read"),
    ],
)
def test_a_damaged_folder_gets_a_message(copy, name, damage, message):
    if damage:
        (copy / name).write_bytes(damage((copy / name).read_bytes()))
    else:
        (copy / name).unlink()
    with pytest.raises(sb.InputError, match=message):
        sb.load_results(copy)


def test_overwriting_leaves_nothing_of_another_analysis(early, unidentified, saved, tmp_path):
    folder = shutil.copytree(early / "search", tmp_path / "out")
    (folder / "notes.txt").write_bytes(b"mine")
    with pytest.raises(sb.InputError, match="already holds results"):
        sb.save_results(unidentified, folder)
    sb.save_results(unidentified, folder, overwrite=True)
    assert contents(folder) == contents(saved) | {"notes.txt": b"mine"}
    assert all(path.is_file() for path in folder.iterdir())


def test_a_users_own_tree_is_never_replaced(unidentified, tmp_path):
    (tmp_path / "tree.nex").write_text("#NEXUS\nbegin trees;")
    with pytest.raises(sb.InputError, match="did not write"):
        sb.save_results(unidentified, tmp_path, overwrite=True)


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("step", range(7))
def test_a_failure_at_any_step_keeps_the_earlier_results(tmp_path, monkeypatch, step, killed):
    names, old = ["stale", "new", "both", "last"], dict.fromkeys(["stale", "both", "last"], b"old")
    for name, content in old.items():
        (tmp_path / name).write_bytes(content)
    folder, moves = folders.ResultFolder(tmp_path, "", names, overwrite=True), iter(range(99))
    move = Path.replace

    def failing(source, target):
        if next(moves) == step + 1:
            raise OSError(errno.ENOSPC, "No space left")
        return move(source, target)

    def write():
        with folder.writing() as scratch:
            for name in names[1:]:
                (scratch / name).write_bytes(b"new")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        if killed:  # it has no time to tidy up
            patch.setattr(folders, "undo_replacing", lambda _: None)
        with pytest.raises(sb.InputError, match="No space left"):
            write()
    if killed:
        assert contents(tmp_path) != old
        folders.ResultFolder(tmp_path, "", names, overwrite=True)
    assert contents(tmp_path) == old
    assert len(list(tmp_path.iterdir())) == len(old)


def test_report_draws_again_and_loses_nothing(copy):
    before = contents(copy)
    report(copy, "--figures", "pdf", "--rate", "net", "--limits", "-1,7")
    after = contents(copy)
    assert {name for name in before if before[name] != after[name]} == {"tree.svg", "report.html"}
    assert {"Net diversification rate", "-1", "7"} <= texts_in(after["tree.svg"])
    assert base64.b64encode(after["tree.svg"]) in after["report.html"]
    assert b"/FontFile2" in after["tree.pdf"]  # TrueType, so that its text can be edited
    assert b"/Type3" not in after["tree.pdf"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rate lambda", "Choose 'speciation'"),
        ("--rate probability", "cannot be coloured"),
        ("--limits 2,1", "the lower first"),
        ("--limits 1", "two numbers"),
        ("--colours rainbows", "no colour map"),
        ("--figures png", "Choose 'svg', 'pdf'"),
    ],
)
def test_a_bad_option_changes_nothing(copy, saved, options, message):
    with pytest.raises(sb.InputError, match=message):
        report(copy, *options.split())
    assert contents(copy) == contents(saved)


def test_labels_stay_text(unidentified, tmp_path):
    tree, name = replace(TREE, labels=ODD), "=<b>]$;\x02$"
    summary = json.loads(json.dumps(unidentified.summary).replace('"S"', json.dumps(name)))
    summary["settings"]["shifts"][0]["tips"] = [ODD[1]]
    summary["derived"] = {}
    branches = unidentified.branches | {"regime": np.array(["M"] * 14 + [name])}
    sb.save_results(replace(unidentified, summary=summary, tree=tree, branches=branches), tmp_path)
    files = contents(tmp_path)
    assert (
        sb.read_tree(tmp_path / "tree.nex").labels == sb.load_results(tmp_path).tree.labels == ODD
    )
    assert unquote(re.search(r"\[2 stands for (.*)\]", files["tree.nex"].decode())[1]) == name
    guarded = ["'" * (place in (2, 3, 7)) + label for place, label in enumerate(ODD)]
    assert [row["tip"] for row in rows_in(files["tips.csv"].decode())] == guarded
    assert rows_in(files["regimes.csv"].decode())[1]["name"] == "'" + name
    page = files["report.html"].decode()
    assert not re.search("<script|<b>|[\x00-\x08]", page)
    assert ODD[1] in html.unescape(page)
    shown = {*ODD[:3], r"x\r\ny", r'"鯨,é\x01\x00', ODD[7], r"=<b>]$;\x02$"}
    assert shown <= texts_in(files["tree.svg"])


def test_a_pdf_falls_back_on_other_fonts(unidentified):
    # Matplotlib's usual font lacks the first letter, which another of its own has.
    tree = replace(TREE, labels=("\u210a", "\U000e0fff", *"cdefgh"))
    with pytest.warns(UserWarning, match=r"No installed font has '\\U000e0fff', so"):
        rendered(sb.tree_figure(replace(unidentified, tree=tree)), "pdf")


def test_the_tables_and_the_nexus_tree_agree_with_the_arrays(unidentified):
    rates = np.arange(15) / 7
    results = replace(unidentified, branches=unidentified.branches | {"speciation": rates})
    rows = rows_in(csv_files(results)["branches.csv"])
    assert [float(row["speciation"]) for row in rows] == rates[1:].tolist()
    keys = ("first_tip", "last_tip", "size", "youngest", "oldest", "parent")
    assert [rows[1][key] for key in keys] == ["'=a b", "d", "4", "6.0", "8.0", "1"]
    nodes = list(dendropy.Tree.get(data=nexus_text(results), schema="nexus").preorder_node_iter())
    notes = [node.annotations.values_as_dict() for node in nodes]
    assert [float(note["speciation"]) for note in notes] == pytest.approx(rates, rel=1e-5)
    assert all(math.isfinite(float(value)) for note in notes for value in note.values())
    (shifted,) = (place for place, note in enumerate(notes) if "shift" in note)
    assert (nodes[shifted].taxon.label, notes[shifted]["shift"]) == ("e", "2")


def test_an_even_tree_looks_even_and_a_fast_clade_flattens_nothing(unidentified):
    def contrasts(rates, **options):
        colours = tip_colours(sb.tree_figure(with_rates(unidentified, rates), **options), 8)
        return np.linalg.norm(colours - colours[2], axis=1)

    noise = 0.2 + 1e-4 * np.arange(15)
    assert contrasts(noise).max() < 0.03
    assert contrasts(noise, limits=(0.2, 0.2014)).max() > 0.5
    rates = np.full(15, 0.2)
    rates[3:6], rates[11:] = 20, 0.4
    assert 0.2 < contrasts(rates)[7] < contrasts(rates)[0]


def test_a_huge_tree_gives_a_small_figure(unidentified):
    depth = 15
    parents, ages, waiting = [], [], [(-1, depth)]
    while waiting:
        parent, age = waiting.pop()
        waiting += [(len(parents), age - 1)] * 2 * (age > 0)
        parents.append(parent)
        ages.append(age)
    tree = sb.DatedTree(np.array(parents), np.array(ages, float), tuple(map(str, range(2**depth))))
    results = with_rates(unidentified, np.random.default_rng(1).lognormal(size=len(ages)), tree)
    figure = sb.tree_figure(results)
    assert len(figure.axes[0].get_children()) < 200
    assert len(rendered(figure, "svg")) < 1_500_000


def test_a_figure_says_when_it_cannot_be_trusted_or_drawn(unidentified):
    assert "NOT CONVERGED" in texts_in(rendered(sb.estimates_figure(unidentified), "svg"))
    for draw in (sb.posterior_figure, sb.chains_figure, sb.diversity_figure, sb.shift_count_figure):
        with pytest.raises(sb.InputError, match="These results hold no"):
            draw(unidentified)


def test_a_posterior_and_its_prior_share_a_scale(early):
    results = sb.load_results(early / "fit")
    results.posterior["prior"] = results.posterior["posterior"].copy()
    (axes,) = sb.posterior_figure(results).axes
    edges, heights = axes.lines[0].get_data()
    x, y = axes.collections[0].get_paths()[0].vertices.T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    assert np.diff(edges) @ heights[:-1] == pytest.approx(area)


def test_diversity_is_still_drawn_from_a_model():
    diversity = {"ages": [2, 1, 0], "regimes": {"M": {"species": [2, 5, 9], "sd": [0, 1, 0]}}}
    (axes,) = sb.diversity_figure(sb.Model(TREE), diversity).axes
    assert axes.lines[0].get_ydata().tolist() == [2, 5, 9]


@pytest.mark.parametrize(
    ("name", "cited", "phrase"),
    [
        ("fit", "Hoffman Laudanno Nee Phan Vehtari", "We fixed mu_M at 0."),
        ("ml", "Laudanno", "Newton's method from 8 starts"),
        ("scan", "Kass Laudanno", "stem age 12"),
        ("search", "Kass Laudanno Vehtari", "Exponential(rate=5) for mu_S"),
    ],
)
def test_the_methods_cite_what_was_used(early, name, cited, phrase):
    methods = account_of(sb.load_results(early / name)).methods
    assert phrase in methods
    assert [work.split(",")[0] for work in references_in(methods)] == cited.split()


def test_a_fit_that_failed_has_a_report_and_no_rates(tmp_path):
    from shiftbayes.inference.summary import summarize_failure

    summary = summarize_failure(sb.Model(TREE), sb.FitError("No maximum."), 0)
    sb.save_results(sb.Results(summary, TREE, {}, {}), tmp_path)
    assert set(contents(tmp_path)) == {"result.json", "report.html", "tree.svg", "arrays.npz"}
    assert "No maximum." in (tmp_path / "report.html").read_text(encoding="utf-8")
