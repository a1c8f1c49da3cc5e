"""Newick text from a dated tree."""

from collections.abc import Sequence

from dendropy.dataio.nexusprocessing import escape_nexus_token

from shiftbayes.trees.dated_tree import DatedTree

_NEEDS_QUOTES = r"""[()[\]{}\\/,;:=*'"`+\-<>\0\s]"""


def to_newick(
    tree: DatedTree,
    *,
    stem_age: float | None = None,
    comments: Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
) -> str:
    """The tree in Newick, with branch lengths in full precision.

    Args:
        tree: The tree to write.
        stem_age: Adds a root edge that reaches this age.
        comments: A text for each node, such as `[&rate=0.1]`, written as it is before the colon.
        labels: A text for each tip, written as it is in place of the quoted label.
    """
    parents, ages = tree.parents.tolist(), tree.ages.tolist()
    if comments is not None and len(comments) != len(parents):
        raise ValueError(f"{len(comments)} comments for {len(parents)} nodes")
    if labels is None:
        labels = [
            escape_nexus_token(
                label, preserve_spaces=True, quote_underscores=False, protect_regex=_NEEDS_QUOTES
            )
            for label in tree.labels
        ]
    tips = dict(zip(tree.tip_nodes.tolist(), labels, strict=True))

    def branch(node: int) -> str:
        older = ages[parents[node]] if node else stem_age
        comment = "" if comments is None else comments[node]
        return comment if older is None else f"{comment}:{float(older) - ages[node]!r}"

    text: list[str] = []
    unclosed: list[int] = []
    for node, parent in enumerate(parents):
        while unclosed and unclosed[-1] != parent:
            text.append(")" + branch(unclosed.pop()))
        if node != parent + 1:
            text.append(",")
        if node in tips:
            text.append(tips[node] + branch(node))
        else:
            text.append("(")
            unclosed.append(node)
    text.extend(")" + branch(node) for node in reversed(unclosed))
    return f"({text[0]});" if tree.tips == 1 else "".join(text) + ";"
