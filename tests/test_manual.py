"""The manual names what exists, and its examples run.

A ```python block is run whole, and a ```sh block for its `shiftbayes` commands, in the page's
order. A ```console block is not run.
"""

import json
import pkgutil
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import shiftbayes as sb
from shiftbayes.cli import analysis, model_file
from shiftbayes.cli.app import app
from tests.examples import ROOT

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMANDS = get_command(app).commands
QUICK = {"commands", "input"}
# For a command that takes the option, and is not given it.
DEFAULTS = {"--seed": "1", "--workers": "1", "--replicates": "19"}
CUTS = {r"(replicates[= ]|--bootstrap |--predictive )\d+": r"\g<1>19", r"--thin \d+": "--thin 2"}
# Without extinction no species is hidden, which saves minutes.
CHEAPER = {("diversity", "test"): ["--fix", "mu_M=0", "--replicates", "3"]}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def options_of(command):
    names = (name for one in command.params for name in (*one.opts, *one.secondary_opts))
    return {name for name in names if name.startswith("--")}


def examples(page):
    """Python as text, and commands as lists of arguments."""
    for language, code in BLOCK.findall(text_of(page)):
        for size, smaller in CUTS.items():
            code = re.sub(size, smaller, code)
        if language == "python":
            yield code
        elif language == "sh":
            for line in re.split(r"\n|&&", code.replace("\\\n", " ")):
                words = shlex.split(line, comments=True)
                if words and Path(words[0]).name == "shiftbayes":
                    yield words[1:]


def run_examples(page):
    names = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, f"<{page}.md>", "exec"), names)
            continue
        example += CHEAPER.get((page, example[0]), [])
        unset = options_of(COMMANDS[example[0]]) - set(example)
        words = example + [f"{name}={value}" for name, value in DEFAULTS.items() if name in unset]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, f"{shlex.join(words)}\n{done.output}"


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """The files that the pages name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(analysis, "use_compile_cache", lambda: None)
    tree = sb.read_tree(shutil.copy(ROOT / "shiftbayes/demo/trees.nwk", "tree.nwk"))
    copies = [replace(tree, ages=tree.ages * scale) for scale in (1, 0.98, 1.02, 1.04)]
    Path("sample.trees").write_text("\n".join(map(sb.to_newick, copies)))
    for name, header, shifted, other in [
        ("traits.csv", "habitat", "sea", "land"),
        ("families.csv", "clade,fraction", "Radiation,0.6", "backbone,0.9"),
    ]:
        rows = [f"{tip},{shifted if tip[0] == 'S' else other}\n" for tip in tree.labels]
        Path(name).write_text(f"tip,{header}\n{''.join(rows)}")


@pytest.fixture
def short_searches(monkeypatch):
    """They pass after 40 sweeps. The tutorial's runs in full."""
    monkeypatch.setattr("shiftbayes.finding.running.FIRST_VERDICT", 40)
    for name, bound in {"MIN_ESS": 0, "MAX_R_HAT": 100, "MAX_BRANCH_ERROR": 1}.items():
        monkeypatch.setattr(f"shiftbayes.finding.convergence.{name}", bound)


@pytest.mark.usefixtures("readers_folder", "short_searches")
@pytest.mark.parametrize(
    "page",
    [
        page if page in QUICK else pytest.param(page, marks=pytest.mark.long)
        for page in PAGES
        if page != "tutorial" and any(examples(page))
    ],
)
def test_the_examples_run(page):
    run_examples(page)


@pytest.mark.long
@pytest.mark.usefixtures("readers_folder")
def test_the_tutorial_finds_what_it_says(published):
    shutil.copy(published("whales_87.tre"), "whaletree.tre")
    run_examples("tutorial")
    scan, search, fit, test = (
        json.loads(Path(name, "result.json").read_text(encoding="utf-8"))
        for name in ("scan", "search", "fit", "test")
    )
    prose = " ".join(text_of("tutorial").split())

    def quoted(sentence, error):
        """The number that stands for # in it. Other versions of JAX draw other numbers."""
        number = re.search(re.escape(sentence).replace(r"\#", r"(\d+(?:\.\d+)?)"), prose)
        return pytest.approx(float(number[1]), abs=error)

    (scanned,), (searched,) = scan["shifts"], search["shifts"]
    assert scanned["size"] == quoted("the # oceanic dolphins", 0)
    assert scanned["probability"] == quoted("with probability #,", 0.005)
    assert scan["log_bayes_factor"] == quoted("over no shift is #", 0.01)
    assert searched["probability"] == quoted("again, with probability #", 0.06)
    assert fit["parameters"]["lambda_M"]["estimate"] == quoted("Speciation rose from #", 0.003)
    assert fit["parameters"]["lambda_S"]["estimate"] == quoted("to # per lineage", 0.01)
    assert test["log_bayes_factor"] == quoted("the-null) is #", 0.06)


def anchors_of(path):
    prose = BLOCK.sub("", path.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", one.lower()).replace(" ", "-") for one in headings}


def test_links_resolve():
    broken = []
    for page, path in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", text_of(page))):
            name, _, anchor = link.partition("#")
            target = path.parent / name if name else path
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append((page, link))
    assert not broken


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(\w+)\.md\)", text_of("README"), re.MULTILINE)
    assert {"README", *listed} == set(PAGES)


def test_the_reference_has_every_public_name():
    cells = re.findall(r"^\| (.*?) \|", text_of("python"), re.MULTILINE)
    assert set(re.findall(r"`(\w+)", " ".join(cells))) == set(sb.__all__)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_every_option(command):
    """A command's options are those of the sections that its row in the first table links."""
    row = re.search(rf"^\| `shiftbayes {command}\b.*", text_of("commands"), re.MULTILINE)[0]
    linked = re.findall(r"\]\(#(.*?)\)", row)
    documented = set()
    for section in text_of("commands").split("\n## "):
        if section.partition("\n")[0].lower().replace(" ", "-") in linked:
            cells = re.findall(r"^\| (`--.*?) \|", section, re.MULTILINE)
            documented |= set(re.findall(r"--[\w-]+", " ".join(cells)))
    assert options_of(COMMANDS[command]) - documented == set()
    assert documented <= {name for one in COMMANDS.values() for name in options_of(one)}


def test_the_reference_has_every_key_of_a_model_file():
    section = text_of("commands").partition("\n## Model files")[2].partition("\n## ")[0]
    named = re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", BLOCK.sub("", section))))
    tables = (model_file._SETTINGS, model_file._SHIFT, model_file._CLADE, model_file._LAW)
    assert {key for table in tables for key in table} <= set(named)


def test_each_equation_has_its_function():
    section = text_of("model").partition("\n## Equations and their functions")[2]
    names = re.findall(r"`(\w+(?:\.\w+)+)`", section.partition("\n## ")[0])
    assert names
    assert all(callable(pkgutil.resolve_name(f"shiftbayes.{name}")) for name in names)
