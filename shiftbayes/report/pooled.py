"""What is said of results that were pooled over a sample of trees."""

from collections.abc import Iterator

from shiftbayes.report.contents import Summary
from shiftbayes.report.tables import Table, tables_of
from shiftbayes.report.text import counted, joined

_SPREAD = {
    "crown_age": "crown age",
    "log_likelihood": "log-likelihood",
    "log_bayes_factor": "log Bayes factor",
    "p_value": "p-value",
    "shift_count": "mean number of shifts",
}


def selection(trees: Summary) -> str:
    if trees["selected"] == trees["in_file"]:
        return counted(trees["selected"], "dated tree")
    steps = [f"a burn-in of {trees['burn_in']:,}"] * bool(trees["burn_in"])
    steps += [f"thinning by {trees['thin']:,}"] * (trees["thin"] > 1)
    return (
        f"{counted(trees['selected'], 'dated tree')} ({trees['in_file']:,} before {joined(steps)})"
    )


def unburnt(trees: Summary) -> list[str]:
    """Not an error, since a program that removes the burn-in may number the rest from 0."""
    return [
        "The first tree is named as the chain's starting state. Unless the burn-in has been "
        "removed already, give it with --burn-in."
    ] * trees["starts_unburnt"]


def question(summary: Summary, of_one_tree: str) -> str:
    trees = summary["trees"]
    used = f"{trees['analysed']:,} of " * (trees["analysed"] < trees["selected"])
    sentences = [f"Pooled over {used}{selection(trees)}.", *_misfits(trees), *unburnt(trees)]
    return f"{' '.join(sentences)} Tree {trees['shown']:,} is shown: {of_one_tree}"


def _misfits(trees: Summary) -> Iterator[str]:
    for row in trees["left_out"]:
        detail = (
            f" In tree {row['first']:,}: {row['message']}" if row["cause"].endswith("fit") else ""
        )
        were = "was" if row["trees"] == 1 else "were"
        yield f"{counted(row['trees'], 'tree')} {were} left out, in which {row['cause']}.{detail}"
    for clade in trees["clades"] if trees["match_clades"] == "ancestor" else ():
        if clade["lacking"]:
            yield (
                f"In {counted(clade['lacking'], 'tree')} {clade['name']} is not monophyletic, and "
                "the common ancestor of its named tips was used."
            )


def findings(summary: Summary) -> Iterator[str]:
    trees, rows = summary["trees"], dict(summary.get("parameters", {}))
    rows["the number of shifts"] = summary.get("shift_count", {})
    shares = {name: row["tree_share"] for name, row in rows.items() if "tree_share" in row}
    if shares and trees["analysed"] > 1:
        most = max(shares, key=shares.__getitem__)
        others = ", and no more of any other parameter's" * (len(shares) > 1)
        yield f"The choice of tree makes {shares[most]:.0%} of the variance of {most}{others}."
    if "log_likelihood" in trees["spread"]:
        yield (
            "The log-likelihood and the AIC are medians over the trees. Compare models tree by "
            "tree, in trees.csv."
        )
    if factor := trees["spread"].get("log_bayes_factor"):
        what = "Bayes factor is the median"
        if "likelihood_ratio" in summary:
            ratio = ["Bayes factor", "the likelihood ratio"]
            what = joined(ratio + ["the p-value"] * ("p_value" in trees["spread"])) + " are medians"
        yield (
            f"The {what} over the trees. In 95% of them the log Bayes factor is from "
            f"{factor['lower']:.2f} to {factor['upper']:.2f}."
        )
    if left := sum(row["trees"] for row in trees["left_out"]):
        yield (
            f"The question does not fit {left:,} of the {trees['selected']:,} trees, so these "
            "numbers hold only if the true tree is like the others."
        )


def tables(summary: Summary) -> list[Table]:
    rows = (
        {"": _SPREAD[name], "median": f"{row['median']:.5g}"}
        | {"95% of the trees": f"{row['lower']:.5g} to {row['upper']:.5g}"}
        for name, row in summary["trees"]["spread"].items()
    )
    return tables_of({"Across the trees": rows})


def glossary(summary: Summary) -> str:
    if "parameters" not in summary:
        return "Probabilities are means over the trees, and count as 0 where a clade is absent."
    worst = " ESS and R-hat are the worst tree's." * (summary["method"] != "ml")
    return (
        f'All are pooled, and "tree" is the share of the variance that lies between trees.{worst}'
    )


def sample_sentences(summary: Summary) -> Iterator[str]:
    """For the methods, after the software."""
    trees, ages = summary["trees"], summary["trees"]["spread"]["crown_age"]
    ends = f"{ages['lower']:.4g} to {ages['upper']:.4g}"
    yield f"The median crown age was {ages['median']:.4g}, and 95% were from {ends}."
    yield "Clades were matched across trees by their tips."
    yield from _misfits(trees)
    yield (
        "Each tree was analysed on its own, with default priors scaled to it. Figures and the "
        f"details below are for tree {trees['shown']:,}, which had the most credible clades among "
        "trees of middling age."
    )


def pooling_sentences(summary: Summary) -> Iterator[str]:
    """For the methods, at the end."""
    if summary["method"] == "ml":
        yield (
            "Estimates were averaged over the trees, and intervals are those of the mixture of "
            "two-piece normal laws fitted to each tree's."
        )
    else:
        yield "The trees' posteriors were pooled with equal weights."
    if "candidates" in summary:
        yield (
            "The intervals of rates and ages are those of the mixture of two-piece normal laws "
            "fitted to each tree's."
        )
    if "log_bayes_factor" in summary:
        yield "Bayes factors and any p-values are medians over the trees."
    if "candidates" in summary:
        yield (
            "Candidates in different trees were taken as one if they shared a branch's clade, or "
            "80% of their central clades' tips."
        )
