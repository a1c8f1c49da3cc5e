"""The numbers behind a verdict on convergence, as tables."""

from collections.abc import Iterator

from shiftbayes.report.contents import Summary
from shiftbayes.report.tables import Table, tables_of


def diagnostics_of(summary: Summary) -> list[Table]:
    checks = ({"check": name, "value": value} for name, value in _checks(summary))
    return tables_of({"Mixing": _mixing(summary), "The run": checks})


def _mixing(summary: Summary) -> Iterator[dict[str, str]]:
    rows = dict(summary.get("parameters", {}))
    rows["number of shifts"] = summary.get("shift_count", {})
    rows["log-likelihood"] = summary.get("sampler", {}).get("log_likelihood", {})
    columns = {"r_hat": ("R-hat", ".3f"), "ess": ("bulk ESS", ",.0f")}
    columns["ess_tail"] = ("tail ESS", ",.0f")
    for name, row in rows.items():
        cells = {
            title: f"{row[key]:{form}}" for key, (title, form) in columns.items() if key in row
        }
        if cells and "tied_to" not in row:
            yield {"name": name} | cells


def _checks(summary: Summary) -> Iterator[tuple[str, str]]:
    settings, sampler = summary["settings"], summary.get("sampler", {})
    yield "converged", "yes" if summary["converged"] else "no"
    for name, value, form in (
        ("status", summary.get("status"), ""),
        ("starting points", settings.get("starts"), ","),
        ("log-likelihood", summary.get("log_likelihood"), ".4f"),
        ("AIC", summary.get("aic"), ".2f"),
        ("chains", settings.get("chains"), ","),
        ("draws in each", sampler.get("draws"), ","),
        ("target acceptance rate", sampler.get("acceptance"), "g"),
        ("divergences", sampler.get("divergences"), ","),
        ("largest error of a branch's probability", sampler.get("largest_branch_error"), ".2g"),
        ("numerical error of the log Bayes factor", summary.get("log_bayes_factor_error"), ".2g"),
        (
            "failed fits of the null's trees",
            summary.get("likelihood_ratio", {}).get("failures"),
            ",",
        ),
        ("failed fits in the bootstrap", summary.get("bootstrap", {}).get("failures"), ","),
    ):
        if value is not None:
            yield name, format(value, form)
