"""Which trees of a sample a question fits, and why the others are left out."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from shiftbayes.errors import InputError, listing
from shiftbayes.model.sampling import Clade, CladeSampling, sampling_on
from shiftbayes.model.shift import names_of, place
from shiftbayes.pooling.question import Question
from shiftbayes.pooling.survey import Spans, Survey
from shiftbayes.trees.dated_tree import DatedTree

MATCHES = ("tips", "ancestor")
_SAMPLING = "a clade of the sampling"


def groups_of(question: Question) -> dict[str, Spans]:
    """The clades that it names, each under the words for it in a sentence."""
    pairs = zip(names_of(question.shifts), question.shifts, strict=True)
    groups: dict[str, Spans] = {f"the clade of shift {n}": [s.tips] for n, s in pairs if s.tips}
    given = question.keywords.get("sampling")
    given = given.clades if isinstance(given, CladeSampling) else given
    clades = given if isinstance(given, list | tuple) else [given]
    spans = [clade.tips for clade in clades if isinstance(clade, Clade)]
    return groups | ({_SAMPLING: spans} if spans else {})


class FittingTrees:
    """A named clade is the set of tips that its name spans in most trees.

    Attributes:
        causes: For each tree, why it is left out; "" if it is not.
        places: The trees that are not.
        differing: For each named clade, in how many trees its name spans other tips.
    """

    def __init__(self, survey: Survey, question: Question, match: str) -> None:
        self._survey, self._question = survey, question
        self.causes = [""] * len(survey.numbers)
        self._messages: dict[str, str] = {}
        self._leave_out(_unusual(survey.selections), "the selected clade has other tips")
        self.differing = {}
        for name, keys in survey.keys.items():
            self.differing[name] = len(unusual := _unusual(keys))
            if match == "tips":
                self._leave_out(unusual, f"{name} has other tips")
        shapes: dict[Hashable, Hashable] = {}
        found = [shapes.setdefault(s, s) for s in map(self._shape, range(len(self.causes)))]
        self._leave_out(_unusual(found), "the model has other regimes or parameters")
        self.places = [place for place, cause in enumerate(self.causes) if not cause]
        if not self.places:
            raise InputError(self._none_fits())

    @property
    def left_out(self) -> list[dict[str, Any]]:
        """Each cause, how many `trees` it holds for, and the number of the `first`."""
        return [
            {"cause": cause, "trees": count, "first": self._first(cause)}
            | ({"message": self._messages[cause]} if cause in self._messages else {})
            for cause, count in Counter(filter(None, self.causes)).most_common()
        ]

    def _first(self, cause: str) -> int:
        return self._survey.numbers[self.causes.index(cause)]

    def _leave_out(self, places: Iterable[int], cause: str) -> None:
        for one in places:
            self.causes[one] = self.causes[one] or cause

    def _shape(self, one: int) -> Hashable:
        """What must be alike for parameters to mean the same; None if there is no model."""
        if self.causes[one]:
            return None
        tree = self._survey.tree(one)
        try:
            model = self._question.model(tree)
        except InputError as error:
            self.causes[one] = self._cause_of_error(tree)
            self._messages.setdefault(self.causes[one], str(error))
            return None
        return model.parameters.names, tuple(shift.parent for shift in model.shifts)

    def _cause_of_error(self, tree: DatedTree) -> str:
        keywords, shifts = self._question.keywords, self._question.shifts
        stem_age, cause = keywords.get("stem_age"), "the model does not fit"
        if isinstance(stem_age, int | float) and stem_age < tree.crown_age:
            return f"the crown is older than the stem age {stem_age:g}"
        try:
            if hasattr(keywords.get("sampling"), "on"):
                cause = "the sampling table does not fit"
                sampling_on(tree, keywords["sampling"])
            for name, shift in zip(names_of(shifts), shifts, strict=True):
                if shift.tips:
                    cause = f"shift {name} has no branch"
                    place(replace(shift, age=None), name, tree, stem_age)
                if shift.age is not None:
                    where = "its branch" if shift.tips else "the tree"
                    cause = f"the age {shift.age:g} of shift {name} is off {where}"
                    place(shift, name, tree, stem_age)
        except InputError:
            return cause
        return "the model does not fit"

    def _none_fits(self) -> str:
        rows = self.left_out
        told = [f"In tree {row['first']}: {row['message']}" for row in rows if "message" in row]
        counts = listing((f"in {row['trees']:,}, {row['cause']}" for row in rows), 3).replace(
            "'", ""
        )
        remedy = told[0] if told else "Name other clades, or add --match-clades ancestor."
        return f"None of the {len(self.causes):,} trees fits the question: {counts}. {remedy}"


def _unusual(values: Sequence[Hashable]) -> list[int]:
    """The places of those that are not the commonest. 0 and None are never that, unless all are."""
    commonest = Counter(filter(None, values)).most_common(1)
    return [n for n, value in enumerate(values) if commonest and value != commonest[0][0]]
