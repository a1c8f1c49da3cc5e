"""`shiftbayes simulate`."""

import shlex
from dataclasses import asdict
from typing import Annotated, Any

from typer import Option

import shiftbayes as sb
from shiftbayes.cli import options
from shiftbayes.cli.sampling import parse_sampling
from shiftbayes.cli.values import parse_pairs, parse_rates, parse_values
from shiftbayes.conditions import check_sampling
from shiftbayes.errors import whole_number
from shiftbayes.report.folder import ResultFolder, json_text


def _rate(flag: str, meaning: str) -> Any:
    return Option(flag, metavar="RATE", help=meaning)


def simulate(
    lambda_main: Annotated[float | None, _rate("--lambda-M", "Main speciation.")] = None,
    mu_main: Annotated[float | None, _rate("--mu-M", "Main extinction.")] = None,
    lambda_shifted: Annotated[float | None, _rate("--lambda-S", "Shifted speciation.")] = None,
    mu_shifted: Annotated[float | None, _rate("--mu-S", "Shifted extinction.")] = None,
    values: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any parameter: lambda_S2=0.5. Repeatable."),
    ] = None,
    rates: options.Rates = None,
    epochs: options.Epochs = None,
    shared_diversity: options.SharedDiversity = False,
    crown_age: Annotated[
        float | None, Option(metavar="AGE", help="Start from two lineages at this age.")
    ] = None,
    stem_age: options.StemAge = None,
    shift_age: Annotated[
        list[float] | None,
        Option(metavar="AGE", help="When one living species, at random, shifts. Repeatable."),
    ] = None,
    within: Annotated[
        list[str] | None,
        Option(metavar="NAME=NAME", help="Nest one shift in another: S2=S1. Repeatable."),
    ] = None,
    condition: options.Condition = None,
    sampling: Annotated[
        list[str] | None,
        Option(
            metavar="[REGIME=]VALUE",
            help="The share of living species that are in the tree (default 1), or in one regime. "
            "Or a sampling table, whose fractions go to clades drawn at random. Repeatable.",
        ),
    ] = None,
    trees: Annotated[int, Option(metavar="N", help="How many trees.")] = 1,
    max_species: Annotated[
        int | None,
        Option(metavar="N", help="Stop if a run passes this many species. Default: 1000000."),
    ] = None,
    seed: options.Seed = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Simulate trees, and write them with their true shifts."""
    from shiftbayes.progress import progress_bar
    from shiftbayes.seeds import resolve_seed

    names = ("trees.nwk", "truth.json", "sampling.csv")
    folder = ResultFolder(out, "shiftbayes-simulate", names, overwrite=overwrite)
    short = {
        "lambda_M": lambda_main,
        "mu_M": mu_main,
        "lambda_S": lambda_shifted,
        "mu_S": mu_shifted,
    }
    params = {name: rate for name, rate in short.items() if rate is not None}
    if twice := set(params) & set(others := parse_values(values, "--set")):
        raise sb.InputError(f"{min(twice)} is given twice. Give it once.")
    params |= others
    laws = parse_rates(rates)
    settings: dict[str, Any] = {
        "crown_age": crown_age,
        "stem_age": stem_age,
        "shift_age": shift_age[0] if shift_age and len(shift_age) == 1 else shift_age,
        "within": parse_pairs(within, "--within", "S2=S1"),
        "epochs": epochs or [],
        "shared_diversity": shared_diversity,
        "condition": condition,
        "sampling": _sampling(sampling),
        "seed": resolve_seed(seed),
    }
    limit: dict[str, Any] = {} if max_species is None else {"max_species": max_species}
    newicks, records = [], []
    with progress_bar(None) as report:
        for replicate in range(whole_number(trees, "The number of trees", 1)):
            report("Simulating", replicate, trees)
            run = sb.simulate(params, **settings, **limit, rates=laws, replicate=replicate)
            newicks.append(sb.to_newick(run.tree, stem_age=stem_age) + "\n")
            shifts = [{"tips": list(s.tips), "age": s.age, "name": s.name} for s in run.shifts]
            records.append({"tips": run.tree.tips, "shifts": shifts, "missing": run.missing})
            if isinstance(run.sampling, sb.CladeSampling):
                records[-1]["clades"] = list(map(asdict, run.sampling.clades))
    if isinstance(settings["sampling"], sb.RandomClades):
        settings["sampling"] = asdict(settings["sampling"])
    settings |= {"rates": rates or [], "condition": run.condition}
    settings |= {"versions": {"shiftbayes": sb.__version__}}
    truth = json_text({"params": params, **settings, "trees": records})
    with folder.writing() as scratch:
        (scratch / "trees.nwk").write_text("".join(newicks), encoding="utf-8")
        (scratch / "truth.json").write_text(truth, encoding="utf-8")
        if trees == 1 and isinstance(run.sampling, sb.CladeSampling):
            (scratch / "sampling.csv").write_text(_table(run.tree, run.sampling), encoding="utf-8")

    if as_json:
        print(truth, end="")
        return
    written = [name for name in names if (folder.path / name).exists()]
    print(
        f"Wrote {', '.join(written[:-1])} and {written[-1]} in {folder.path}, with seed {run.seed}."
    )
    if trees == 1:
        print(f"The tree has {run.tree.tips:,} tips. {_advice(run, settings, folder)}")


def _sampling(texts: list[str] | None) -> Any:
    whole, parts = parse_sampling(texts)
    if not hasattr(whole, "clades"):
        whole = 1.0 if whole is None else whole
        return {"M": whole} | parts if parts else whole
    if set(parts) - {"M"}:
        raise sb.InputError("With a sampling table, only the backbone can be changed, by M=VALUE.")
    clades = [(len(clade.tips), clade.fraction) for clade in whole.clades]
    unnamed = len(whole.tips) - sum(tips for tips, _ in clades)
    backbone = check_sampling(parts.get("M", whole.backbone))
    return sb.RandomClades.like(clades, (unnamed, backbone))


def _table(tree: "sb.DatedTree", sampling: "sb.CladeSampling") -> str:
    cells = dict.fromkeys(("", *tree.labels), f"backbone,{sampling.backbone}")
    for clade in sampling.clades:
        first, last = (tree.label_positions[clade.tips[end]] for end in (0, -1))
        cells |= dict.fromkeys(tree.labels[first : last + 1], f"{clade.name},{clade.fraction}")
    return "tip,clade,fraction\n" + "".join(f"{tip},{rest}\n" for tip, rest in cells.items())


def _advice(run: "sb.Simulation", settings: dict[str, Any], folder: ResultFolder) -> str:
    if settings["shift_age"] is not None and not run.shifts:
        return "The shifted lineage left none of them."
    words = ["shiftbayes", "fit", str(folder.path / "trees.nwk"), "--condition", run.condition]
    for shift in run.shifts:
        words += ["--shift", f"{','.join(shift.tips)}@{shift.age}"]
    for flag, key in (("--rates", "rates"), ("--epoch", "epochs")):
        words += [word for value in settings[key] for word in (flag, str(value))]
    words += ["--shared-diversity"] * settings["shared_diversity"]
    if isinstance(run.sampling, sb.CladeSampling):
        words += ["--sampling", str(folder.path / "sampling.csv")]
    elif run.sampling < 1:
        words += ["--sampling", str(run.sampling)]
    for shift in run.shifts:
        words += ["--sampling", f"{shift.name}={shift.sampling}"] * (shift.sampling is not None)
    if settings["stem_age"] is not None:
        words += ["--stem-age", str(settings["stem_age"])]
    return f"To fit it:\n  {shlex.join(words)}"
