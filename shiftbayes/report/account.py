"""What is said of an analysis, in the terminal and on the page."""

from typing import NamedTuple

from shiftbayes.report import places, pooled, sentences, states
from shiftbayes.report.contents import seeks_shifts
from shiftbayes.report.diagnostics import diagnostics_of
from shiftbayes.report.methods import methods_of
from shiftbayes.report.tables import Table, fit_tables, regime_tables
from shiftbayes.results.results import Results


class Account(NamedTuple):
    """The terminal shows the question, the tables, the findings and the caution.

    Attributes:
        findings: The main one first; none if the run cannot be trusted.
        details: Tables for the page alone.
        glossary: What the tables' words mean.
        methods: A paragraph for a paper. The page lists the works that it cites.
    """

    title: str
    question: str
    findings: list[str]
    caution: str
    tables: list[Table]
    details: list[Table]
    glossary: str
    diagnostics: list[Table]
    methods: str


def account_of(results: Results, most_rows: int = 15) -> Account:
    """`most_rows` limits a list of candidates."""
    summary, seeks = results.summary, seeks_shifts(results.summary)
    words = places if seeks else states if "states" in summary["settings"] else sentences
    account = Account(
        title=words.TITLE,
        question=words.question(summary),
        findings=words.findings(summary) if summary["converged"] else [],
        caution=sentences.caution(summary),
        tables=places.tables(summary, most_rows) if seeks else fit_tables(summary),
        details=regime_tables(summary),
        glossary=words.glossary(summary),
        diagnostics=diagnostics_of(summary),
        methods=methods_of(summary),
    )
    if "trees" not in summary:
        return account
    return account._replace(
        question=pooled.question(summary, account.question),
        findings=account.findings and [*account.findings, *pooled.findings(summary)],
        tables=account.tables + pooled.tables(summary),
        glossary=f"{account.glossary} {pooled.glossary(summary)}",
    )
