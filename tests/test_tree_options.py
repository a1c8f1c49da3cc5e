"""Choosing trees and tips, and samples of trees, through the command line."""

import csv
import json
import shlex

import dendropy
import numpy as np
import pytest
from typer.testing import CliRunner

import shiftbayes as sb
from shiftbayes.cli import analysis
from shiftbayes.cli.app import app
from shiftbayes.pooling.question import Question
from tests.examples import RATES, SMALL
from tests.test_many_trees import FORMS

FIXED = "--method ml --fix lambda_M=0.4 --fix mu_M=0.1"
SHIFTED = f"{FIXED} --fix lambda_S=0.6 --fix mu_S=0.1"
REFUSED = {
    "bears_15_revbayes_fbd.tre": ("fossil", "--drop-fossils"),
    "canids_132_fossil.tre": ("fossil", "--drop-fossils"),
    "sedges_171_beast_mcc_offtips.tre": ("--level-tips", "--level-tips 0.01"),
    "mammals_4510_polytomies.nwk": ("polytomies", "--allow-polytomies"),
    "cetaceans_22_mrbayes_clock_posterior.trees": ("one scale of time", "--tree 10"),
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(analysis, "use_compile_cache", lambda: None)
    (tmp_path / "small.nwk").write_text(SMALL)
    (tmp_path / "sample.trees").write_text("\n".join(FORMS))

    def command(text, status=0):
        done = CliRunner().invoke(app, shlex.split(text), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return json.loads(done.stdout) if "--json" in text else done.output

    return command


@pytest.mark.parametrize("name", REFUSED)
def test_the_option_that_a_refusal_names_settles_it(run, published, name):
    cause, option = REFUSED[name]
    with pytest.raises(sb.TreeError, match=cause) as refusal:
        run(f"check {shlex.quote(str(published(name)))}")
    assert option.split()[0] in str(refusal.value)
    assert "It can be analysed." in run(f"check {shlex.quote(str(published(name)))} {option}")


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ("", [1, 2, 3, 4]),
        ("--burn-in 1", [2, 3, 4]),
        ("--burn-in 50%", [3, 4]),
        ("--burn-in 0.25 --thin 2", [2, 4]),
    ],
)
def test_every_selected_tree_is_analysed(run, tmp_path, options, numbers):
    result = run(f"fit sample.trees {FIXED} {options} --out out --json")
    rows = list(csv.DictReader((tmp_path / "out/trees.csv").read_text().splitlines()))
    assert [int(row["tree"]) for row in rows] == numbers
    assert (result["trees"]["in_file"], result["trees"]["analysed"]) == (4, len(numbers))
    assert run(f"check sample.trees {options} --json")["trees"]["selected"] == len(numbers)
    assert not (tmp_path / "out/checkpoint").exists()


def test_every_trees_adjustments_are_counted(run, tmp_path):
    rounded = [SMALL.replace("e:8", f"e:8.00{digit}") for digit in (1, 2)]
    (tmp_path / "sample.trees").write_text("\n".join([SMALL, SMALL, *rounded]))
    (note,) = run(f"fit sample.trees {FIXED} --json")["tree"]["adjustments"]
    assert note.startswith("In tree 3 and 1 more: Tip depths differed by up to 0.001")
    assert note in run("check sample.trees")


@pytest.mark.parametrize("text", ["0.75", "75%", "3/4", "'75 %'"])
def test_a_fraction_as_people_type_it(run, text):
    assert run(f"fit small.nwk {FIXED} --sampling {text} --json")["settings"]["sampling"] == 0.75


def test_one_tree_of_many_says_which(run):
    result = run(f"fit sample.trees {SHIFTED} --shift a,d@9 --tree 4 --json")
    model = sb.Model(sb.parse_tree(FORMS[3]), [sb.Shift(["a", "d"], 9)])
    assert result["log_likelihood"] == pytest.approx(model.log_likelihood(RATES))
    assert result["tree"]["adjustments"] == ["This is tree 4 of the file's 4."]
    assert "trees" not in result


def test_the_report_says_what_did_not_fit_and_loads_back(run, tmp_path):
    printed = run(f"fit sample.trees {SHIFTED} --shift a,d@7 --out out")
    said = "1 tree was left out, in which the clade of shift S is not monophyletic."
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert said in printed
    assert said in page
    assert "the AIC are medians" in printed
    assert "of the posterior" not in page
    run("report out --out again")
    assert (tmp_path / "again/report.html").read_text(encoding="utf-8") == page
    assert list(sb.load_results("out").trees["status"]) == ["converged"] * 3 + ["left out"]


def test_a_sampling_table_is_matched_to_each_tree(run, tmp_path):
    rows = [f"{tip},{'X,0.5' if tip in 'abcd' else 'backbone,1'}" for tip in "abcdefgh"]
    (tmp_path / "table.csv").write_text("\n".join(["tip,clade,fraction", *rows]))
    result = run(f"fit sample.trees {FIXED} --sampling table.csv --sampling X=0.2 --drop h --json")
    tree = sb.parse_tree(SMALL, drop=["h"])
    model = sb.Model(tree, sampling=[sb.Clade(["a", "d"], 0.2)])
    assert result["log_likelihood"] == pytest.approx(
        model.log_likelihood({"lambda_M": 0.4, "mu_M": 0.1})
    )
    assert [row["cause"] for row in result["trees"]["left_out"]] == [
        "the sampling table does not fit"
    ]
    assert "fits 3 of them" in run("check sample.trees --sampling table.csv")


def test_check_counts_the_trees_that_lack_a_selected_clade(run):
    said = run("check sample.trees --clade a,d")
    assert "of 4 tips, with crown ages from 6 to 6." in said
    assert "not monophyletic in 1 of them" in said


def test_a_model_file_chooses_the_tree_and_its_tips(run, tmp_path):
    (tmp_path / "model.toml").write_text('tree = 2\nclade = ["a", "e"]\ndrop = ["b"]\n')
    result = run(f"fit sample.trees {FIXED} --model model.toml --drop c --json")
    assert (result["tree"]["tips"], result["tree"]["crown_age"]) == (3, 8)


def test_results_never_replace_the_input(run, tmp_path):
    table = "tip,fraction\n" + "".join(f"{tip},0.5\n" for tip in "abcdefgh")
    (tmp_path / "tips.csv").write_text(table)
    with pytest.raises(sb.InputError, match=r"would replace tips\.csv, which this command reads"):
        run(f"fit small.nwk {FIXED} --sampling tips.csv --out . --overwrite")
    assert (tmp_path / "tips.csv").read_text() == table


def test_an_interrupted_command_goes_on(run, monkeypatch):
    results, asked = Question.results, []

    def until_the_third(question, tree, seed):
        asked.append(seed)
        if len(asked) == 3:
            raise KeyboardInterrupt
        return results(question, tree, seed)

    monkeypatch.setattr(Question, "results", until_the_third)
    said = run(f"fit sample.trees {FIXED}", status=130)
    assert "repeat the command with --out shiftbayes-fit." in said
    run(f"fit sample.trees {FIXED} --out shiftbayes-fit")
    np.testing.assert_equal(sb.load_results("shiftbayes-fit").trees["seed"], np.delete(asked, 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fit sample.trees --tree 5", "no tree 5"),
        ("fit sample.trees --tree 1 --thin 2", "--tree picks one"),
        ("fit sample.trees --burn-in 4", "leaves none"),
        ("fit sample.trees --burn-in many", "must be a number"),
        ("fit sample.trees --method ml --bootstrap 10", "need one tree"),
        ("fit sample.trees --scheduler tcp://127.0.0.1:1 --workers 2", "Leave out --workers"),
        ("scan small.nwk --scheduler tcp://127.0.0.1:1", "this is one tree"),
        ("fit small.nwk --match-clades tips", "for a sample"),
    ],
)
def test_options_that_are_refused(run, tmp_path, text, message):
    with pytest.raises(sb.InputError, match=message):
        run(text)
    assert not list(tmp_path.glob("shiftbayes-*"))


def test_a_model_takes_dendropy_trees_and_branching_times():
    tree, rates = sb.parse_tree(SMALL), {"lambda_M": 0.4, "mu_M": 0.1}
    wanted = sb.Model(tree).log_likelihood(rates)
    times = [1, 3, 6, 8, 2, 4, 10]
    for given in (dendropy.Tree.get(data=SMALL, schema="newick"), times):
        assert sb.Model(given).log_likelihood(rates) == pytest.approx(wanted)
    for ask in (lambda: sb.Model(times, [sb.Shift(lineage="any", age=5)]), lambda: sb.scan(times)):
        with pytest.raises(sb.InputError, match="Branching times do not say where"):
            ask()
