import base64
import csv
import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
import xarray

import shiftbayes as sb
from shiftbayes.cli.model_file import read_model_file
from shiftbayes.cli.values import parse_shift
from shiftbayes.report.saving import FILES
from tests.examples import DATA, NAMES, ROOT, SMALL

TABLE1 = [DATA / "table1.nwk", "--shift", "S2,S13@4"]
ML = ["--method", "ml", "--condition", "all"]


@pytest.fixture
def run(tmp_path):
    (tmp_path / "small.nwk").write_text(SMALL)

    def command(*arguments, status=0, **environment):
        done = subprocess.run(
            [sys.executable, "-m", "shiftbayes", *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            env=os.environ | {"PYTHONUTF8": "1"} | environment,
        )
        assert done.returncode == status, done.stderr
        assert status == 2 or not done.stderr
        return done

    return command


def images(page):
    found = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page)
    return [ElementTree.fromstring(base64.b64decode(image)) for image in found]


def test_a_posterior_and_its_files(run, tmp_path):
    printed = run("fit", *TABLE1, "--seed", 1, "--out", "out", "--json").stdout
    out, result = tmp_path / "out", json.loads(printed)
    assert printed == (out / "result.json").read_text()
    assert result["converged"] is True
    assert (result["seed"], result["tree"]["tips"]) == (1, 75)
    assert result["tree"]["crown_age"] == pytest.approx(10)
    assert result["tree"]["sha256"] == hashlib.sha256(TABLE1[0].read_bytes()).hexdigest()
    with xarray.open_datatree(out / "posterior.nc", engine="netcdf4") as saved:
        assert set(saved.children) == {"posterior", "prior", "sample_stats"}
        assert sb.summarize(saved)["parameters"] == result["parameters"]
        change = (saved["posterior"]["lambda_S"] - saved["posterior"]["lambda_M"]).mean()
    assert result["derived"]["change_lambda_S"]["estimate"] == pytest.approx(float(change))
    rows = list(csv.DictReader((out / "parameters.csv").read_text().splitlines()))
    assert tuple(row["name"] for row in rows) == NAMES
    for row in rows:
        parameter = result["parameters"][row["name"]]
        assert float(row["estimate"]) == parameter["estimate"]
        assert parameter["ess"] >= 1000
        assert parameter["r_hat"] <= 1.01
    page = (out / "report.html").read_text(encoding="utf-8")
    assert result["verdict"] in page
    assert len(images(page)) == 4


def test_the_cetaceans_by_maximum_likelihood(run, published):
    shift = ["--shift", "Orcinus_orca,Delphinus_delphis@14.3"]
    printed = run("fit", published("whales_87.tre"), *shift, *ML).stdout
    assert re.search(
        r"lambda_M +0\.07643\d .*mu_M +0 .*lambda_S +0\.21727 .*mu_S +0 ", printed, re.S
    )
    assert "Log-likelihood -270.6228" in printed


@pytest.mark.long
def test_fixed_and_tied_rates_and_a_prior(run, tmp_path):
    options = ["--fix", "mu_M=0", "--tie", "lambda_S=lambda_M", "--tie", "mu_S=mu_M"]
    prior = ["--prior", "lambda_M=Gamma(2, rate=5)"]
    run("fit", "small.nwk", "--shift", "a,b@2.5", *options, *prior, "--seed", 1)
    rows = json.loads((tmp_path / "shiftbayes-fit" / "result.json").read_text())["parameters"]
    # A dummy shift leaves pure birth conjugate: 6 splits on 44 units of branch.
    error = rows["lambda_M"]["sd"] / rows["lambda_M"]["ess"] ** 0.5
    assert rows["lambda_M"]["estimate"] == pytest.approx(8 / 49, abs=4.5 * error)
    assert rows["lambda_S"] == rows["lambda_M"] | {"tied_to": "lambda_M"}
    assert rows["mu_S"] == {"estimate": 0, "fixed": True}


@pytest.mark.long
def test_the_demo_with_an_unusable_cache(run, tmp_path):
    unusable = str(tmp_path / "small.nwk" / "cache")
    places = dict.fromkeys(["SHIFTBAYES_CACHE", "XDG_CACHE_HOME", "MPLCONFIGDIR"], unusable)
    printed = run("demo", "--seed", 1, **places).stdout
    assert re.search(r"true value.*lambda_S +0\.9 .*Converged", printed, re.S)


@pytest.mark.long
def test_new_trees_seeds_and_processes_reuse_the_cache(run, tmp_path):
    cache, entries = tmp_path / "cache", []
    for seed, tree in [(1, TABLE1), (2, [DATA / "sim1000.nwk", "--shift", "S85,S15@8"])]:
        options = ["--seed", seed, "--sampling", 1 / seed]
        # Under these two hash seeds, a set of NumPyro's field names has different orders.
        run("fit", *tree, *options, SHIFTBAYES_CACHE=str(cache), PYTHONHASHSEED=str(seed))
        entries.append(sorted(path.name for path in cache.rglob("*.program")))
    assert any("advance" in name for name in entries[0])
    assert entries[0] == entries[1]


def test_the_demos_tree_comes_from_the_simulator(run):
    truth = json.loads((ROOT / "shiftbayes" / "demo" / "truth.json").read_text())
    settings = ("crown_age", "shift_age", "condition", "sampling", "seed")
    again = sb.simulate(truth["params"], **{name: truth[name] for name in settings}).tree
    bundled = sb.read_tree(ROOT / "shiftbayes" / "demo" / "trees.nwk")
    assert bundled.labels == again.labels
    assert bundled.ages == pytest.approx(again.ages, abs=1e-10)


SIMULATE = "simulate --lambda-M 0.4 --mu-M 0.1 --lambda-S 0.8 --mu-S 0.1 --shift-age 5 --seed 1"


@pytest.mark.long
def test_simulate_then_fit_as_advised(run):
    printed = run(
        *SIMULATE.split(), "--stem-age", 12, "--condition", "all", "--sampling", 0.8
    ).stdout
    advice = shlex.split(printed.splitlines()[-1])[1:]
    settings = json.loads(run(*advice, "--method", "ml", "--json").stdout)["settings"]
    assert (settings["stem_age"], settings["sampling"], settings["condition"]) == (12, 0.8, "all")


def test_simulate_many(run, tmp_path):
    truth = json.loads(run(*SIMULATE.split(), "--crown-age", 8, "--trees", 3, "--json").stdout)
    trees = sb.read_trees(tmp_path / "shiftbayes-simulate" / "trees.nwk")
    assert len({tree.split_ages()[1] for tree in trees}) == 3
    for tree, record in zip(trees, truth["trees"], strict=True):
        (shift,) = sb.Model(tree, [sb.Shift(**record["shifts"][0])]).shifts
        assert shift.size == sum(label.startswith("S") for label in tree.labels)


def test_check(run):
    tree = json.loads(run("check", "small.nwk", "--json").stdout)["tree"]
    assert (tree["tips"], tree["crown_age"]) == (8, 10)
    assert "It can be analysed" in run("check", "small.nwk").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("small.nwk --shift a,B@2", "no tip 'B'. The nearest names: 'b'"),
        ("small.nwk --shift a,b@7", "from 1 to 6"),
        ("small.nwk --shift a,b@2,5", "such as 14.3"),
        ("small.nwk --shift @2", "names no tip"),
        ("small.nwk --shift a,h", "is the root"),
        ("small.nwk --shift a,b --sampling 1.5", "(0, 1]"),
        ("small.nwk --shift f,h@5 --condition all", "violates condition 'all'"),
        ("small.nwk --lineage unobserved@2 --method ml", "degenerate"),
        ("small.nwk --lineage any", "has no age"),
        ("small.nwk --fix mu_M", "--fix mu_M=0"),
        ("small.nwk --prior mu_M=Expo(1)", "'Exponential'"),
        ("small.nwk --prior mu_M=Exponential(-1)", "wrong arguments"),
        ("small.nwk --prior mu_M=Exponential(len([]))", "Cannot read the prior"),
        ("small.nwk --method ml --draws 10", "do nothing"),
        ("small.nwk --out small.nwk", "Cannot write to small.nwk"),
        ("absent.nwk", "Cannot read absent.nwk"),
    ],
)
def test_bad_input_gets_one_message(run, tmp_path, arguments, message):
    done = run("fit", *arguments.split(), status=2)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert [path.name for path in tmp_path.iterdir()] == ["small.nwk"]


def test_results_are_replaced_only_when_asked(run, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for name in ("posterior.nc", "notes.txt"):
        (out / name).write_text("mine")
    assert "--overwrite" in run("fit", *TABLE1, *ML, "--out", out, status=2).stderr
    assert (out / "posterior.nc").read_text() == "mine"
    run("fit", *TABLE1, *ML, "--out", out, "--overwrite")
    assert [path.name for path in out.iterdir() if path.name not in FILES] == ["notes.txt"]
    assert not (out / "posterior.nc").exists()
    assert sb.load_results(out).summary["method"] == "ml"


def test_the_default_folder_is_always_new(run, tmp_path):
    for _ in range(2):
        run(*SIMULATE.split(), "--crown-age", 6)
    assert (tmp_path / "shiftbayes-simulate-2" / "trees.nwk").exists()


@pytest.mark.long
def test_results_that_did_not_converge_have_status_3(run, tmp_path):
    assert "Not converged" in run("fit", *TABLE1, "--max-draws", 50, status=3).stdout
    assert json.loads((tmp_path / "shiftbayes-fit/result.json").read_text())["converged"] is False
    result = json.loads(run("fit", "small.nwk", "--shift", "e@2", *ML, "--json", status=3).stdout)
    assert result["parameters"]["mu_S"] == {"estimate": None, "lower": 0, "upper": None}


def test_labels_stay_text(run, tmp_path):
    label = "<b>$é^{$, 鯨@1&"
    (tmp_path / "odd.nwk").write_text(SMALL.replace("a:", f"'{label}':"), encoding="utf-8")
    run("fit", "odd.nwk", "--shift", f'"{label}", b@2', *ML, "--out", "out")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
    assert label in images(page)[0].itertext()


@pytest.mark.long
def test_the_test_command(run, tmp_path):
    options = ["--change", "speciation", "--replicates", 19, "--seed", 1]
    printed = run("test", *TABLE1, *options).stdout
    out = tmp_path / "shiftbayes-test"
    result = json.loads((out / "result.json").read_text())
    assert result["settings"]["tied"] == {"mu_S": "mu_M"}
    assert (result["converged"], result["likelihood_ratio"]["replicates"]) == (True, 19)
    rows = list(csv.DictReader((out / "sensitivity.csv").read_text().splitlines()))
    assert float(rows[1]["log_bayes_factor"]) == result["log_bayes_factor"]
    for text in (printed, (out / "report.html").read_text(encoding="utf-8")):
        assert f"over a dummy shift is {result['log_bayes_factor']:.2f}" in text
        assert "shiftbayes scan" in text


@pytest.mark.long
def test_an_unnamed_lineage_and_a_predictive_check(run, tmp_path):
    (tmp_path / "odd.nwk").write_text(SMALL.replace("e:", "'=1+1':"))
    run("fit", "odd.nwk", "--lineage", "any@2.5", "--predictive", 50, "--seed", 1, "--out", "out")
    rows = list(csv.DictReader((tmp_path / "out/lineages.csv").read_text().splitlines()))
    assert sorted(row["first_tip"] for row in rows) == ["", "'=1+1", "a", "c", "d", "f", "h"]
    assert sum(float(row["probability"]) for row in rows) == pytest.approx(1)
    assert len(images((tmp_path / "out/report.html").read_text(encoding="utf-8"))) >= 4


@pytest.mark.long
def test_an_uncorrected_fit_is_labelled_everywhere(run, tmp_path):
    options = ["--likelihood", "pass-up", "--bootstrap", 20, "--seed", 1, "--out", "out"]
    assert "UNCORRECTED" in run("fit", *TABLE1, *ML, *options).stdout
    for name in ("report.html", "parameters.csv", "derived.csv", "bootstrap.csv"):
        assert "uncorrected" in (tmp_path / "out" / name).read_text(encoding="utf-8").lower()
    assert json.loads((tmp_path / "out/result.json").read_text())["uncorrected"] is True


def test_shift_syntax():
    assert parse_shift("a,b") == sb.Shift(["a", "b"])
    assert parse_shift(" a b , c, @ 1e1 ") == sb.Shift(["a b", "c"], 10)
    assert parse_shift('"x@1"') == sb.Shift(["x@1"])


@pytest.mark.long
def test_nested_shifts_from_simulate_to_test(run, tmp_path):
    rates = {"lambda_S1": 0.7, "mu_S1": 0, "lambda_S2": 2.5, "mu_S2": 0}
    flags = [word for name, rate in rates.items() for word in ("--set", f"{name}={rate}")]
    shifts = ["--shift-age", 5, "--shift-age", 1.5, "--within", "S2=S1", "--crown-age", 10]
    printed = run("simulate", "--lambda-M", 0.2, "--mu-M", 0, *flags, *shifts, "--seed", 1).stdout
    fit = shlex.split(printed.splitlines()[-1])[2:]
    (tmp_path / "model.toml").write_text(
        "[fixed]\nmu_M = 0\n[tied]\nmu_S1 = 'mu_M'\nmu_S2 = 'mu_M'"
    )
    options = ["--model", "model.toml", "--only", "S2", "--replicates", 19, "--seed", 1, "--json"]
    result = json.loads(run("test", *fit, *options).stdout)
    assert [shift["parent"] for shift in result["settings"]["shifts"]] == ["M", "S1"]
    estimates = {name: row["estimate"] for name, row in result["parameters"].items()}
    change = estimates["lambda_S2"] - estimates["lambda_S1"]
    assert result["derived"]["change_lambda_S2"]["estimate"] == pytest.approx(change)
    assert result["log_bayes_factor"] > 3
    assert result["likelihood_ratio"]["p_value"] == 1 / 20


@pytest.mark.long
def test_a_curve_with_a_bootstrap_and_its_figure(run, tmp_path):
    (tmp_path / "warmth.csv").write_text("age;warmth\n0;1\n4;3,5\n11;0\n")
    options = ["--rates", "lambda=curve:warmth.csv", "--fix", "mu_M=0", "--bootstrap", 40]
    result = json.loads(
        run("fit", TABLE1[0], *options, "--method", "ml", "--seed", 1, "--json").stdout
    )
    slope, spread = (
        result["parameters"]["lambda_slope_M"],
        result["bootstrap"]["parameters"]["lambda_slope_M"],
    )
    assert spread["lower"] < slope["estimate"] < spread["upper"]
    assert (
        len(images((tmp_path / "shiftbayes-fit" / "report.html").read_text(encoding="utf-8"))) == 3
    )
    (tmp_path / "warmth.csv").write_text("0 1\n4 3\n")
    assert "Extend the curve" in run("fit", TABLE1[0], *options[:2], status=2).stderr


@pytest.mark.long
def test_a_scan_and_its_files(run, tmp_path):
    (tmp_path / "odd.nwk").write_text(SMALL.replace("a:", "'=<b>a':"))
    result = json.loads(run("scan", "odd.nwk", "--sampling", 0.5, "--out", "out", "--json").stdout)
    expected = sb.scan(sb.parse_tree(SMALL), sampling=0.5)
    assert result["log_bayes_factor"] == pytest.approx(expected.log_bayes_factor)
    assert (result["converged"], result["shifts"]) == (True, [])
    rows = list(csv.DictReader((tmp_path / "out" / "branches.csv").read_text().splitlines()))
    assert sum(float(row["given_shift"]) for row in rows) == pytest.approx(1)
    assert rows[0]["first_tip"] == "'=<b>a"
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "No shift is supported" in page
    assert "<b>" not in page
    assert len(images(page)) >= 3


@pytest.mark.long
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
def test_a_search_goes_on_after_it_is_stopped(stop, run, tmp_path):
    command, out = ["search", str(DATA / "sim1000.nwk"), "--out", "out"], tmp_path / "out"
    command += ["--prior", "mu_S=Exponential(5)"]
    # A shell starts background jobs with Ctrl-C ignored.
    program = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); "
    program += "from shiftbayes.cli.app import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", program, *command, "--seed", "1"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while not (out / "checkpoint.npz").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(getattr(signal, stop))
        message = process.communicate()[1]
    assert stop == "SIGKILL" or (process.returncode, "--out out" in message) == (130, True)
    assert "another" in run(*command, "--sampling", 0.5, status=2).stderr
    result = json.loads(run(*command, "--json").stdout)
    assert (result["seed"], result["converged"]) == (1, True)
    assert not (out / "checkpoint.npz").exists()
    assert "already holds" in run(*command, status=2).stderr

    labels = sb.read_tree(command[1]).labels
    assert result["shifts"][0]["size"] == sum(label.startswith("S") for label in labels)
    best = read_model_file(out / "configuration-1.toml")
    assert list(best["shifts"][0].tips) == result["shifts"][0]["tips"]
    assert best["priors"]["mu_S1"] == "Exponential(5)"
    tips = list(csv.DictReader((out / "tips.csv").read_text().splitlines()))
    assert tuple(row["tip"] for row in tips) == labels
    with xarray.open_datatree(out / "posterior.nc", engine="netcdf4") as saved:
        counts = saved["posterior"]["shift_count"]
        assert float(counts.mean()) == pytest.approx(result["shift_count"]["estimate"])
        assert saved["shifts"].sizes["shift"] == counts.sum()
    assert len(images((out / "report.html").read_text(encoding="utf-8"))) == 6


@pytest.mark.long
def test_diversity_dependence_from_simulate_to_test(run, tmp_path):
    rates = ["--rates", "Linear_Speciation", "--lambda-M", 1.2, "--mu-M", 0, "--set", "K_M=20"]
    run("simulate", *rates, "--crown-age", 12, "--sampling", 0.9, "--seed", 1, "--out", "made")
    (truth,) = json.loads((tmp_path / "made/truth.json").read_text())["trees"]
    assert truth["tips"] + truth["missing"]["M"] == 20
    model = ["made/trees.nwk", *rates[:2], "--missing", truth["missing"]["M"], "--fix", "mu_M=0"]
    printed = run("test", *model, "--replicates", 19, "--seed", 1, "--out", "out").stdout
    assert "very strong evidence for diversity dependence" in printed
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert (result["null"], result["likelihood_ratio"]["p_value"]) == ("constant rates", 0.05)
    assert result["parameters"]["K_M"]["lower"] < 20 < result["parameters"]["K_M"]["upper"] < 30
    *_, today = csv.DictReader((tmp_path / "out/diversity.csv").read_text().splitlines())
    assert float(today["species"]) == pytest.approx(20)
    assert "Diversity through time" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert (
        "K_M = 5 is too small"
        in run("fit", *model, "--fix", "K_M=5", "--fix", "lambda_M=1", status=2).stderr
    )
    assert "whole number" in run("fit", "small.nwk", "--missing", "M=0.5", status=2).stderr
