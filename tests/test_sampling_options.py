"""Uneven sampling through the command line, model files and published tables."""

import json
import shlex

import pytest
from typer.testing import CliRunner

import shiftbayes as sb
from shiftbayes.cli import analysis
from shiftbayes.cli.app import app
from shiftbayes.cli.model_file import read_model_file
from shiftbayes.report.model_files import configuration_files
from shiftbayes.report.sentences import exemplars
from tests import clade_twin
from tests.examples import CLADES, RATES, SMALL

TREE = sb.parse_tree(SMALL)
BAMM = (
    "0.8\na A 0.1\nb A 0.1\nc backbone 0.8\nd backbone 0.8\ne E 1\nf F 0.05\ng F 0.05\nh F 0.05\n"
)
SAME = [sb.Clade(["a", "b"], 0.1), sb.Clade("e", 1), sb.Clade(["f", "h"], 0.05)]
FIXED = "--method ml " + " ".join(f"--fix {name}={value}" for name, value in RATES.items())


@pytest.fixture
def run(tmp_path, monkeypatch):
    """In this process, where the programs are compiled already."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(analysis, "use_compile_cache", lambda: None)
    (tmp_path / "small.nwk").write_text(SMALL)
    (tmp_path / "bamm.txt").write_text(BAMM)

    def command(text):
        done = CliRunner().invoke(app, shlex.split(text), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return command


def value_of(run, options):
    printed = run(f"fit small.nwk --shift a,b@2.5 {FIXED} --json {options}")
    return json.loads(printed)["log_likelihood"]


def expected(sampling, tree=TREE, own=None):
    model = sb.Model(tree, [sb.Shift(["a", "b"], 2.5, sampling=own)], sampling=sampling)
    return pytest.approx(model.log_likelihood(RATES), abs=1e-12)


def test_each_kind_of_value(run):
    assert value_of(run, "--sampling 0.9 --sampling S=0.2") == expected(0.9, own=0.2)
    assert value_of(run, "--sampling bamm.txt") == expected(sb.CladeSampling(SAME, 0.8))
    changed = sb.CladeSampling([sb.Clade(["a", "b"], 0.3), *SAME[1:]], 0.5)
    options = "--sampling bamm.txt --sampling M=0.5 --sampling 'A=Beta(2, 2)' --fix sampling_A=0.3"
    assert value_of(run, options) == expected(changed)
    assert value_of(run, "--sampling 'Beta(2,2)' --fix sampling_M=0.4") == expected(0.4)


def test_dropping_tips(run, tmp_path):
    (tmp_path / "part.txt").write_text(BAMM.replace("h F 0.05\n", ""))
    pruned = sb.drop_tips(TREE, ["h"])
    assert value_of(run, "--drop h") == expected(1, pruned)
    sampling = sb.CladeSampling([*SAME[:2], sb.Clade(["f", "g"], 0.05)], 0.8)
    assert value_of(run, "--sampling part.txt --drop-unlisted") == expected(sampling, pruned)
    assert "with 3 clades" in run("check small.nwk --sampling part.txt --drop h")
    without = sb.CladeSampling([SAME[0], SAME[2]], 0.8)
    assert value_of(run, "--sampling bamm.txt --drop e") == expected(
        without, sb.drop_tips(TREE, "e")
    )


def test_an_option_changes_only_the_backbone_of_a_model_file(run, tmp_path):
    (tmp_path / "m.toml").write_text(
        'sampling = 0.8\n[clades.A]\ntips = ["a", "b"]\nfraction = 0.1'
    )
    found = value_of(run, "--model m.toml --sampling 0.5")
    assert found == expected(sb.CladeSampling(SAME[:1], 0.5))
    with pytest.raises(sb.InputError, match="Keep one"):
        value_of(run, "--model m.toml --sampling bamm.txt")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sampling 0,6", "such as 0.6"),
        ("--sampling 60", r"\(0, 1\]"),
        ("--sampling absent.csv", "no such file"),
        ("--sampling 0.5 --sampling 0.6", "twice"),
        ("--sampling bamm.txt --sampling a=0.5", "Choose from 'A'"),
        ("--sampling bamm.txt --drop h", "tips of 'F' were dropped"),
        ("--sampling ~nobody_at_all/x.csv", "no such file"),
        ("--sampling 'Normal(5,0.1)'", "between 0 and 1"),
        ("--drop-unlisted", "needs a table"),
    ],
)
def test_bad_values(run, options, message):
    with pytest.raises(sb.InputError, match=message):
        run(f"fit small.nwk {options}")


def test_a_simulation_comes_with_its_table(run, tmp_path):
    rates = "--lambda-M 0.4 --mu-M 0.1 --crown-age 15 --seed 1"
    advice = run(f"simulate {rates} --sampling bamm.txt --out made").splitlines()[-1]
    truth = json.loads((tmp_path / "made/truth.json").read_text())["trees"][0]
    result = json.loads(run(advice.removeprefix("  shiftbayes") + " --method ml --json"))
    assert result["settings"]["sampling"] == 0.8
    used, drawn = (
        sorted((one["name"], one["tips"], one["fraction"]) for one in source["clades"])
        for source in (result["settings"], truth)
    )
    assert used == drawn
    assert {fraction for *_, fraction in used} <= {0.1, 1, 0.05}


def test_a_searchs_model_file_keeps_the_clades(tmp_path):
    settings = sb.Model(TREE, sampling=CLADES).settings | {"condition": "subclade"}
    best = {"candidates": [0], "shifts": [{"tips": ["c"]}]}
    summary = {"settings": settings, "configurations": [best], "given": {"drop": ["z"]}}
    (text,) = configuration_files(summary).values()
    (tmp_path / "model.toml").write_text(text)
    found = read_model_file(tmp_path / "model.toml")
    assert found["drop"] == ["z"]
    assert sb.Model(TREE, sampling=found["sampling"]).settings["clades"] == settings["clades"]
    assert found["sampling"].backbone == CLADES.backbone


@pytest.mark.long
def test_a_posterior_with_an_uncertain_clade_and_its_report(run, tmp_path):
    options = "--sampling bamm.txt --sampling 'F=Beta(2,20)' --predictive 20 --seed 1 --out out"
    printed = run(f"fit small.nwk {options}")
    assert "sampling 0.1 to 1 or uncertain in 3 named clades, and 0.8 elsewhere" in printed
    assert "sampling_F" in printed
    assert "passed rootward" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("tree", "table", "clades", "cautioned"),
    [
        ("grasses_157.tre", "grasses_157_bamm_sampling.txt", 24, False),
        ("nymphalids_429_beast_mcc_outgroups.nex", "nymphalids_medusa_richness.csv", 398, True),
    ],
)
def test_published_tables(published, tree, table, clades, cautioned):
    table = sb.read_sampling(published(table))
    tree = sb.read_tree(published(tree), keep=table.tips)
    model = sb.Model(tree, sampling=table, condition="none")
    assert len(model.sampling.clades) == clades
    twin = clade_twin.log_likelihood(model, {"M": clade_twin.constant(0.3, 0.2)})
    assert model.log_likelihood({"lambda_M": 0.3, "mu_M": 0.2}) == pytest.approx(twin, abs=1e-7)
    assert bool(exemplars({"settings": model.settings, "tree": tree.description})) == cautioned
