"""A statement that holds a tree: the comments before it, its Newick, and its taxon numbers."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from shiftbayes.errors import TreeError
from shiftbayes.trees.newick import parse_newick
from shiftbayes.trees.statements import BLANK, bare, decoded
from shiftbayes.trees.written_tree import Entry, WrittenTree

_HEAD = re.compile(BLANK, re.ASCII)
_UNROOTED = re.compile(r"\[&U\]", re.IGNORECASE)
_CLOCK_RATE = re.compile(r"\[&clockrate\s*=([^\]]*)\]", re.IGNORECASE)


def tree_entry(
    name: str, text: bytes, ended: bool, translate: Callable[[str], str] | None = None
) -> Entry:
    """People leave out the last semicolon, so only open parentheses make a tree unfinished."""
    marks = "" if ended else bare(text.decode(errors="replace"))
    whole = ended or (marks.count("(") == marks.count(")") > 0 and "[" not in marks)
    return Entry(name, partial(_read, name, text, translate), unfinished=not whole)


def _read(name: str, statement: bytes, translate: Callable[[str], str] | None) -> WrittenTree:
    text = decoded(statement)
    head = _HEAD.match(text)[0]  # type: ignore[index]
    if not text.startswith("(", len(head)):
        raise TreeError(
            f"The text is not valid Newick: a tree starts with '(', not with "
            f"{text[len(head) :][:30]!r}. Check that the file is complete."
        )
    tree = replace(parse_newick(text[len(head) :]), unrooted=bool(_UNROOTED.search(head)))
    if translate:
        tree = replace(tree, labels=[translate(label) for label in tree.labels])
    if rate := _CLOCK_RATE.search(head):
        return _in_time(tree, rate[1], text)
    if (
        re.fullmatch(r"(gen|rep)\.\d+|con_(50_majrule|all_compat)", name)
        and "age_median" not in text
    ):
        return replace(tree, notes=(_NO_CLOCK_RATE,))
    return tree


_NO_CLOCK_RATE = (
    "The tree is named as MrBayes names them, but has no clock rate or ages. Unless it was "
    "rescaled, its unit of time is one substitution per site."
)


def _in_time(tree: WrittenTree, written_rate: str, text: str) -> WrittenTree:
    """MrBayes writes a sampled tree's branches as time multiplied by that sample's clock rate."""
    try:
        rate = float(written_rate)
    except ValueError:
        rate = math.nan
    if not 0 < rate < math.inf:
        raise TreeError(
            f"The tree's clock rate is {written_rate.strip()[:30]!r}, so its branches cannot be "
            "turned from substitutions into time. Use the file as MrBayes wrote it."
        )
    if rate == 1:
        return tree
    # MrBayes writes all its numbers alike. burntrees --myr rewrites the lengths to six decimals,
    # and leaves the rate as it was.
    if "e" in written_rate and not re.search(r":(?!\d+\.\d{6}[,)\[])", text):
        raise TreeError(
            "The tree has a MrBayes clock rate, but its branch lengths were rewritten, so they may "
            "be in time already. If so, remove the [&clockrate] comments (burntrees --rmcomments). "
            "Otherwise use the file as MrBayes wrote it."
        )
    note = (
        f"Branch lengths were divided by MrBayes' clock rate, {rate:.6g}, to turn substitutions "
        "into time. If they were in time already, remove the [&clockrate] comments."
    )
    lengths = [None if length is None else length / rate for length in tree.lengths]
    return replace(tree, lengths=lengths, notes=(note,))
