"""Newick text from a dated tree."""

from dendropy.dataio.nexusprocessing import escape_nexus_token

from shiftbayes.trees.dated_tree import DatedTree


def to_newick(tree: DatedTree, *, stem_age: float | None = None) -> str:
    """The tree in Newick, with branch lengths in full precision and a root edge to `stem_age`."""
    parents, ages = tree.parents.tolist(), tree.ages.tolist()
    labels = dict(zip(tree.tip_nodes.tolist(), tree.labels, strict=True))

    def length(node: int) -> str:
        older = ages[parents[node]] if node else stem_age
        return "" if older is None else f":{float(older) - ages[node]!r}"

    text: list[str] = []
    unclosed: list[int] = []
    for node, parent in enumerate(parents):
        while unclosed and unclosed[-1] != parent:
            text.append(")" + length(unclosed.pop()))
        if node != parent + 1:
            text.append(",")
        if node in labels:
            label = escape_nexus_token(labels[node], preserve_spaces=True, quote_underscores=False)
            text.append(label + length(node))
        else:
            text.append("(")
            unclosed.append(node)
    text.extend(")" + length(node) for node in reversed(unclosed))
    return f"({text[0]});" if tree.tips == 1 else "".join(text) + ";"
