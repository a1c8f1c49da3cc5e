"""`shiftbayes fit`."""

from typing import Annotated, Any

from typer import Option

import shiftbayes as sb
from shiftbayes.cli import options
from shiftbayes.cli.analysis import FIT_FILES, Method, analyse
from shiftbayes.cli.options import parse_number, parse_pairs, parse_shift
from shiftbayes.report.folder import ResultFolder


def fit(
    tree_file: options.TreeFile,
    shift: Annotated[
        list[str] | None,
        Option(
            metavar="TIP,TIP[@AGE]",
            help="A shift on the branch above these tips' common ancestor. Without an age, the "
            "age is estimated. Without this option, the whole tree has one pair of rates.",
        ),
    ] = None,
    method: Annotated[
        Method,
        Option(case_sensitive=False, help="nuts for the posterior, ml for maximum likelihood."),
    ] = Method.nuts,
    condition: options.Condition = None,
    sampling: options.Sampling = 1.0,
    stem_age: options.StemAge = None,
    fix: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Fix a parameter: mu_M=0. Repeatable.")
    ] = None,
    tie: Annotated[
        list[str] | None, Option(metavar="NAME=NAME", help="Tie two rates: mu_S=mu_M. Repeatable.")
    ] = None,
    prior: Annotated[
        list[str] | None,
        Option(metavar="NAME=PRIOR", help="Replace a prior: 'mu_M=Exponential(10)'. Repeatable."),
    ] = None,
    draws: Annotated[
        int | None,
        Option(metavar="N", help="Draws a chain before the first verdict. Default: 1000."),
    ] = None,
    max_draws: Annotated[
        int | None, Option(metavar="N", help="The most draws a chain. Default: 32000.")
    ] = None,
    allow_polytomies: options.AllowPolytomies = False,
    seed: options.Seed = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Estimate the rates of a clade and of the rest of the tree."""
    if method is Method.ml and (prior or draws is not None or max_draws is not None):
        raise sb.InputError("--prior, --draws and --max-draws do nothing with --method ml.")
    folder = ResultFolder(out, "shiftbayes-fit", FIT_FILES, overwrite=overwrite)
    shifts = [parse_shift(text) for text in shift or ()]
    fixed = parse_pairs(fix, "--fix", "mu_M=0")
    tree = sb.read_tree(tree_file, allow_polytomies=allow_polytomies)
    model = sb.Model(
        tree,
        shifts,
        condition=condition,
        sampling=sampling,
        stem_age=stem_age,
        fixed={name: parse_number(text, f"The value of {name}") for name, text in fixed.items()},
        tied=parse_pairs(tie, "--tie", "mu_S=mu_M"),
    )
    settings: dict[str, Any] = {"seed": seed, "draws": draws, "max_draws": max_draws}
    if prior:
        from shiftbayes.cli.prior_syntax import parse_prior

        texts = parse_pairs(prior, "--prior", "'mu_M=Exponential(10)'")
        settings["priors"] = {name: parse_prior(text) for name, text in texts.items()}
    analyse(model, method, settings, folder, as_json=as_json)
