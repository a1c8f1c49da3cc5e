"""DendroPy's parsers, set to keep labels as written and to fail with one clear message."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dendropy
from dendropy.dataio.newickreader import NewickReader
from dendropy.dataio.newickyielder import NewickTreeDataYielder
from dendropy.dataio.nexusprocessing import NexusTokenizer
from dendropy.dataio.nexusyielder import NexusTreeDataYielder

from shiftbayes.errors import TreeError

MAX_NESTING = 100_000
_TAXON_LIST = re.compile(r"\b(translate|taxlabels)\b", re.IGNORECASE)
_NO_TREE = "The file holds no tree. Give a Newick or NEXUS tree file."


class _FiniteTokenizer(NexusTokenizer):
    """In an unfinished block, DendroPy would wait for its end for ever."""

    reads_past_the_end = 0

    def __next__(self) -> str:
        self.reads_past_the_end += self.is_eof()
        if self.reads_past_the_end > 100:
            raise EOFError("the file ends inside a block")
        return super().__next__()


class _NexusTrees(NexusTreeDataYielder):
    def create_tokenizer(self, stream: io.StringIO, **options: Any) -> None:
        self._nexus_tokenizer = _FiniteTokenizer(stream, **options)


class _IndexedTaxa(dendropy.TaxonNamespace):
    """DendroPy would search the whole list for each line of a translate table."""

    def __init__(self) -> None:
        self._by_label: dict[str, Any] = {}
        super().__init__(is_case_sensitive=True)

    def add_taxon(self, taxon: Any) -> None:
        super().add_taxon(taxon)
        self._by_label[taxon.label] = taxon

    def require_taxon(self, label: str) -> Any:
        return self._by_label[label] if label in self._by_label else self.new_taxon(label)


def parse(text: str) -> Iterator[Any]:
    """At least one DendroPy tree, one at a time."""
    schema = "NEXUS" if text.lstrip()[:6].upper() == "#NEXUS" else "Newick"
    if schema == "NEXUS":
        # DendroPy skips MCMCtree's UTREE statement without a word.
        text = re.sub(r"(?im)(^|;)(\s*)utree\b", r"\1\2tree", text)
    elif "(" in text:
        text += ";"  # people leave it out, and a second one does no harm
    else:
        raise TreeError(_NO_TREE)
    trees = iter(
        (_NexusTrees if schema == "NEXUS" else NewickTreeDataYielder)(
            files=[io.StringIO(text, newline=None)],
            tree_type=dendropy.Tree,
            taxon_namespace=_IndexedTaxa(),
            case_sensitive_taxon_labels=True,
            preserve_underscores=True,
            extract_comment_metadata=False,
            # Without a list of taxa to refer to, a label that is a number is just a label.
            suppress_leaf_node_taxa=schema == "Newick" or not _TAXON_LIST.search(text),
        )
    )
    parsed = _next_tree(trees, schema)
    if parsed is None:
        raise TreeError(_NO_TREE)
    while parsed is not None:
        yield parsed
        parsed = _next_tree(trees, schema)


def _next_tree(trees: Iterator[Any], schema: str) -> Any:
    try:
        with _deep_recursion():
            return next(trees, None)
    except RecursionError:
        raise TreeError(f"The tree is nested more than {MAX_NESTING:,} levels deep.") from None
    except NewickReader.NewickReaderDuplicateTaxonError as error:
        label = error.message.rpartition(": ")[2]
        raise TreeError(f"Duplicate tip labels: {label!r}. Give each tip its own name.") from None
    except Exception as error:  # DendroPy raises many kinds on mangled text
        line = getattr(error, "line_num", None)
        place = f" at line {line}, column {getattr(error, 'col_num', '?')}" if line else ""
        cause = " ".join(str(getattr(error, "message", None) or error).split())[:200]
        raise TreeError(
            f"The text is not valid {schema}{place}: {cause}. "
            "Check that the tree is complete, and put labels with spaces or punctuation in "
            "single quotes."
        ) from None


@contextmanager
def _deep_recursion() -> Iterator[None]:
    """DendroPy's parser calls itself once per level of the tree."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + MAX_NESTING)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
