"""The trees of a NeXML file.

DendroPy's reader holds the whole file, takes a missing length for zero, and joins loose nodes to
the root, so the standard library's XML parser is used directly.
"""

from collections.abc import Iterator
from functools import partial
from xml.parsers import expat

from shiftbayes.errors import TreeError
from shiftbayes.trees.statements import MOST_BYTES
from shiftbayes.trees.written_tree import (
    MOST_LEVELS,
    MOST_TIPS,
    Entry,
    WrittenTree,
    check_size,
    in_preorder,
)

MOST_XML_LEVELS = 1000
Attributes = dict[str, str]


def nexml_entries(pieces: Iterator[bytes]) -> Iterator[Entry]:
    document = _Document()
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_document_type
    parser.StartElementHandler, parser.EndElementHandler = document.start, document.end
    fed = 0
    try:
        for piece in pieces:
            parser.Parse(piece)
            fed += len(piece)
            if fed - parser.CurrentByteIndex > MOST_BYTES // 10:
                raise TreeError("The text is not valid NeXML: a tag or comment does not end.")
            yield from document.finished
            document.finished.clear()
        parser.Parse(b"", True)
    except TreeError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two: its encoding
        raise TreeError(
            f"The text is not valid NeXML: {error}. Check that the file is complete."
        ) from None
    yield from document.finished


def _refuse_document_type(*_: object) -> None:
    """Entities, which can expand without bound or name other files, are declared only there."""
    raise TreeError("The XML has a DOCTYPE, which NeXML does not use. Remove it.")


class _Document:
    def __init__(self) -> None:
        self.open: list[str] = []
        self.taxa: dict[str, str] = {}
        self.name = ""
        self.nodes: list[Attributes] = []
        self.edges: list[Attributes] = []
        self.finished: list[Entry] = []

    def start(self, tag: str, attributes: Attributes) -> None:
        tag = tag.rpartition(":")[2]
        if not self.open and tag != "nexml":
            raise TreeError(
                f"The file is XML ({tag[:30]!r}), but not NeXML. Save the tree as Newick, NEXUS "
                "or NeXML."
            )
        if len(self.open) > MOST_XML_LEVELS:
            raise TreeError(f"The XML is nested more than {MOST_XML_LEVELS:,} levels deep.")
        place = self.open[-1] if self.open else ""
        self.open.append(tag)
        if (place, tag) == ("otus", "otu"):
            key = attributes.get("id", "")
            self.taxa[key] = attributes.get("label", "")
        elif (place, tag) == ("trees", "tree"):
            self.name, self.nodes, self.edges = attributes.get("label", ""), [], []
        elif place == "tree" and tag in ("node", "edge", "rootedge"):
            parts = self.nodes if tag == "node" else self.edges
            parts.append(attributes)
            if len(parts) > MOST_TIPS + MOST_LEVELS:
                check_size(len(parts), 0)

    def end(self, _: str) -> None:
        if self.open[-2:] == ["trees", "tree"]:
            self.finished.append(
                Entry(self.name, partial(_read, self.nodes, self.edges, self.taxa))
            )
        self.open.pop()


def _read(nodes: list[Attributes], edges: list[Attributes], taxa: dict[str, str]) -> WrittenTree:
    try:
        labels = {
            node["id"]: (taxa[node["otu"]] if "otu" in node else "")
            or node.get("label", node.get("otu", ""))
            for node in nodes
        }
        lengths = {e["target"]: float(e["length"]) if "length" in e else None for e in edges}
        children: dict[str, list[str]] = {key: [] for key in labels}
        for edge in edges:
            if "source" in edge:
                children[edge["source"]].append(edge["target"])
    except KeyError as error:
        raise TreeError(f"The text is not valid NeXML: the tree lacks {error}.") from None
    except ValueError as error:
        raise TreeError(f"The text is not valid NeXML: a length is no number ({error}).") from None
    roots = labels.keys() - {edge["target"] for edge in edges if "source" in edge}
    marked = {node["id"] for node in nodes if node.get("root") in ("true", "1")}
    one_parent_each = len(lengths) == len(edges) and lengths.keys() <= labels.keys()
    if len(roots) == 1 and marked <= roots and one_parent_each:
        tree = in_preorder(roots.pop(), lambda key: (children[key], lengths.get(key), labels[key]))
        if len(tree.parents) == len(nodes):
            return tree
    raise TreeError(
        "The text is not valid NeXML: the edges do not join the nodes into one tree that leads "
        "away from its root. Export the rooted tree again."
    )
