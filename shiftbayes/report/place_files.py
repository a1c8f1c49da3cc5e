"""The files of a scan or a search."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from shiftbayes.conditions import CONDITIONS
from shiftbayes.finding.scan import Scan
from shiftbayes.finding.search import Search
from shiftbayes.report import place_figures, places
from shiftbayes.report.folder import json_text
from shiftbayes.report.page import image_of, page_from
from shiftbayes.report.spreadsheets import as_text, clade_cells, csv_text, rows_of
from shiftbayes.report.tables import Result

Rows = Iterable[dict[str, Any]]


def write_places(
    folder: Path,
    found: Scan | Search,
    result: Result,
    priors: Mapping[str, str],
    dropped: list[str],
) -> None:
    """`priors` are those that the user replaced, as they were typed; `dropped` are tips."""
    sections = {"shifts": _candidates(result), "branches": _branches(found)}
    texts = {"result.json": json_text(result), "report.html": _page(found, result)}
    if isinstance(found, Search):
        count, curves = result["shift_count"], result["rates_through_time"]
        counts = {"shifts": range(len(count["prior"])), "prior": count["prior"]}
        bands = {
            f"{r}_{k}": v for r in ("speciation", "extinction", "net") for k, v in curves[r].items()
        }
        sections |= {
            "tips": rows_of({"tip": map(as_text, found.setting.tree.labels)} | found.tips),
            "shift_count": rows_of(counts | {"probability": count["probabilities"]}),
            "rates_through_time": rows_of({"age": curves["ages"]} | bands),
        }
        for number, configuration in enumerate(found.configurations, 1):
            texts[f"configuration-{number}.toml"] = _model_file(
                configuration, result["settings"] | {"drop": dropped or None}, priors
            )
        found.posterior.to_netcdf(folder / "posterior.nc", engine="netcdf4")
    else:
        edges, chances = result["age"]["edges"], result["age"]["probabilities"]
        sections["ages"] = rows_of(
            {"youngest": edges[:-1], "oldest": edges[1:], "probability": chances}
        )
    labels = {"converged": result["converged"]}
    for name, rows in sections.items():
        if rows := list(rows):
            texts[f"{name}.csv"] = csv_text(rows, labels)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def _page(found: Scan | Search, result: Result) -> str:
    figures = {"Tree": place_figures.coloured_tree_figure(found)}
    if isinstance(found, Search):
        figures["Number of shifts, against its prior"] = place_figures.count_figure(result)
        figures["Rates through time"] = place_figures.through_time_figure(result)
    else:
        figures["Age of the shift"] = place_figures.age_figure(result)
    return page_from(
        "places.html",
        result=result,
        **places.account(result, most_rows=200)._asdict(),
        conditioned_on=CONDITIONS[found.setting.condition],
        images={title: image_of(figure) for title, figure in figures.items()},
    )


def _candidates(result: Result) -> Rows:
    for one in result["candidates"]:
        row = clade_cells(one) | {
            key: one[key] for key in ("supported", "probability", "log_bayes_factor")
        }
        parts = {
            f"{part}_{k}": v for part in ("age", "before", "after") for k, v in one[part].items()
        }
        yield row | {"branches": len(one["branches"])} | parts


def _branches(found: Scan | Search) -> Rows:
    tree, setting = found.setting.tree, found.setting
    rows = rows_of({"youngest": tree.ages, "oldest": setting.tops} | found.branches)
    for node, row in enumerate(rows):
        if node or setting.founders == 1:
            yield {"node": node} | clade_cells(tree.clade_description(node)) | row


def _model_file(configuration: Result, settings: Result, priors: Mapping[str, str]) -> str:
    """For `fit --model`. Shift S1 is candidate 1."""

    def line(key: str, value: Any) -> str:
        # JSON's strings are TOML's, but for one control character.
        return f"{key} = {json.dumps(value, ensure_ascii=False)}\n".replace("\x7f", "\\u007f")

    keys = ("condition", "sampling", "stem_age", "drop")
    kept = (key for key in keys if settings[key] is not None)
    lines, names = (
        [line(key, settings[key]) for key in kept],
        [f"S{n + 1}" for n in configuration["candidates"]],
    )
    for name, shift in zip(names, configuration["shifts"], strict=True):
        lines += [f"\n[shifts.{name}]\n", line("tips", shift["tips"])]
    for clade in settings.get("clades", ()):
        lines += [
            "\n[[clades]]\n",
            *(line(key, clade[key]) for key in ("name", "tips", "fraction")),
        ]
    lines += ["\n[priors]\n"] * bool(priors)
    for parameter, text in priors.items():
        rate, regime = parameter.split("_")
        lines += [line(f"{rate}_{name}", text) for name in (names if regime == "S" else [regime])]
    return "".join(lines)
