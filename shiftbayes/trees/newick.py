"""One tree in Newick, through DendroPy's parser.

DendroPy's own tokenizer and nodes take most of its time and memory, so it is handed light ones.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dendropy.dataio.newickreader import NewickReader

from shiftbayes.errors import TreeError
from shiftbayes.trees.statements import bare, unquoted, words
from shiftbayes.trees.written_tree import MOST_LEVELS, MOST_TIPS, WrittenTree, check_size

_RECURSION_LOCK = threading.Lock()


def parse_newick(text: str) -> WrittenTree:
    """`text` runs from the first parenthesis to just before the semicolon."""
    if text.count(",") >= MOST_TIPS or text.count("(") > MOST_LEVELS:
        marks = bare(text)
        check_size(marks.count(",") + 1, marks.count("("))
    tokens = _Tokens([*words(text, "(),:"), ";"])
    opened, closed = tokens.words.count("("), tokens.words.count(")")
    if opened != closed:
        raise TreeError(
            f"The text is not valid Newick: it has {opened:,} opening and {closed:,} closing "
            "parentheses. Check that the tree is complete, and put labels with punctuation in "
            "single quotes."
        )
    tree = _Tree()
    reader = NewickReader(suppress_leaf_node_taxa=True, suppress_internal_node_taxa=True)
    try:
        with _deeper_recursion(opened):
            reader._parse_tree_statement(tokens, lambda: tree, None)
    except (NewickReader.NewickReaderError, IndexError):
        raise TreeError(
            f"The text is not valid Newick at the end of {tokens.last_read()!r}. Put labels with "
            "spaces or punctuation in single quotes, write lengths as plain numbers, and end each "
            "tree with a semicolon."
        ) from None
    parents = [node.parent for node in tree.nodes]
    lengths = [node.length for node in tree.nodes]
    # DendroPy would keep the last of several numbers, though it may be a support value.
    if tokens.words.count(":") != len(lengths) - lengths.count(None):
        raise TreeError(
            "The text is not valid Newick: a branch has several lengths. Keep one number after "
            "each colon, and put labels with colons in single quotes."
        )
    labels = [unquoted(node.label) for node in tree.nodes if not node._child_nodes]
    return WrittenTree(parents, lengths, labels)


class _Tokens:
    """Quoted words keep their quotes, so that the label ',' is not taken for a comma."""

    is_token_quoted = False
    token_line_num = token_column_num = src = None

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self.taken = 0
        self.current_token: str | None = None

    def require_next_token(self) -> str:
        self.current_token = word = self.words[self.taken]
        self.taken += 1
        return word

    def next_token(self) -> str | None:
        self.current_token = None
        return None if self.is_eof() else self.require_next_token()

    def is_eof(self) -> bool:
        return self.taken == len(self.words)

    def pull_captured_comments(self) -> None:
        return None

    clear_captured_comments = pull_captured_comments

    def last_read(self) -> str:
        last = self.words[max(self.taken - 8, 0) : self.taken]
        pairs = zip([",", *last], last, strict=False)
        return "".join(b if a in "(),:" or b in "(),:;" else f" {b}" for a, b in pairs)[-80:]


class _Node:
    __slots__ = ("_child_nodes", "label", "length", "number", "parent")

    def __init__(self, number: int) -> None:
        self.number, self.parent, self.label = number, -1, ""
        self.length: float | None = None
        self._child_nodes = False  # the parser only asks whether there are any

    @property
    def edge(self) -> "_Node":
        return self

    def add_child(self, child: "_Node") -> None:
        child.parent, self._child_nodes = self.number, True


class _Tree:
    """The parser asks for its nodes in preorder."""

    def __init__(self) -> None:
        self.nodes: list[_Node] = []
        self.seed_node = self.node_factory()

    def node_factory(self) -> _Node:
        self.nodes.append(node := _Node(len(self.nodes)))
        return node


@contextmanager
def _deeper_recursion(levels: int) -> Iterator[None]:
    """The parser calls itself once per level of the tree."""
    with _RECURSION_LOCK:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + levels)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
