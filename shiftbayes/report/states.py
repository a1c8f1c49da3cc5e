"""A fit of state-dependent rates, in plain sentences."""

from shiftbayes.errors import listing
from shiftbayes.report.contents import Summary
from shiftbayes.report.sentences import RATE_NAMES, estimates_note
from shiftbayes.report.tables import number, probability

TITLE = "Rates of speciation and extinction by state"
FALSE_POSITIVES = (
    "A difference between the states does not show that the trait caused it. Where rates vary for "
    "any other reason, this model often prefers state-dependent rates to constant ones, even for a "
    "trait that has no effect."
)


def glossary(summary: Summary) -> str:
    return (
        f"{RATE_NAMES} net their difference, and q_a_b the rate from state a to state b. A change "
        f"is a state's rate minus that of state {summary['settings']['states'][0]}. "
        f"{estimates_note(summary)}"
    )


def tip_counts(settings: Summary) -> str:
    counts = [f"{count:,} in state {name}" for name, count in settings["tips_by_state"].items()]
    counts += [f"{settings['uncertain_tips']:,} uncertain"] * bool(settings["uncertain_tips"])
    return ", ".join(counts)


def question(summary: Summary) -> str:
    tree, settings = summary["tree"], summary["settings"]
    root = settings["root"]
    return (
        f"{tree['tips']:,} tips ({tip_counts(settings)}), crown age {tree['crown_age']:.6g}. "
        f"{model_name(summary)} with root "
        f"{listing([root]) if isinstance(root, str) else 'weights ' + by_state(root)}. "
        f"Condition '{settings['condition']}', sampling {by_state(settings['sampling'])}."
    )


def model_name(summary: Summary) -> str:
    return "BiSSE" if len(summary["settings"]["states"]) == 2 else "MuSSE"


def by_state(values: Summary) -> str:
    if len(same := set(values.values())) == 1:
        return f"{same.pop():g} in each state"
    return ", ".join(f"{value:g} in state {name}" for name, value in values.items())


def findings(summary: Summary) -> list[str]:
    derived, states = summary["derived"], summary["settings"]["states"]
    nets = [
        f"{number(derived[f'net_{state}']['estimate'], summary)} in state {state}"
        for state in states
        if f"net_{state}" in derived
    ]
    sentences = [f"Net diversification is {', '.join(nets)}."] * bool(nets)
    for state in states[1:]:
        if (
            chance := derived.get(f"change_net_{state}", {}).get("probability_positive")
        ) is not None:
            sentences.append(
                f"The probability that it is higher in state {state} than in state {states[0]} is "
                f"{probability(chance)}."
            )
    return [*filter(None, [" ".join(sentences)]), FALSE_POSITIVES]
