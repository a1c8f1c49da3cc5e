"""A search's most probable configurations, as files for `fit --model`."""

import json
from typing import Any

from shiftbayes.report.contents import Summary


def configuration_files(summary: Summary) -> dict[str, str]:
    return {
        f"configuration-{number}.toml": _model_file(configuration, summary)
        for number, configuration in enumerate(summary.get("configurations", ()), 1)
    }


def _model_file(configuration: Summary, summary: Summary) -> str:
    """Shift S1 is candidate 1."""
    settings, given = summary["settings"], dict(summary.get("given", {}))
    priors = given.pop("priors", {})
    kept = {key: settings[key] for key in ("condition", "sampling", "stem_age")} | given
    lines = [_line(key, value) for key, value in kept.items() if value not in (None, [])]
    names = [f"S{place + 1}" for place in configuration["candidates"]]
    for name, shift in zip(names, configuration["shifts"], strict=True):
        lines += [f"\n[shifts.{name}]\n", _line("tips", shift["tips"])]
    for clade in settings.get("clades", ()):
        lines += ["\n[[clades]]\n", *(_line(k, clade[k]) for k in ("name", "tips", "fraction"))]
    lines += ["\n[priors]\n"] * bool(priors)
    for parameter, text in priors.items():
        rate, regime = parameter.split("_")
        lines += [_line(f"{rate}_{name}", text) for name in (names if regime == "S" else [regime])]
    return "".join(lines)


def _line(key: str, value: Any) -> str:
    # JSON's strings are TOML's, but for one control character.
    return f"{key} = {json.dumps(value, ensure_ascii=False)}\n".replace("\x7f", "\\u007f")
