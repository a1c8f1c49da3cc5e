"""Which trees of a sample a question fits, and why the others are left out."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

from shiftbayes.errors import InputError, listing
from shiftbayes.model.sampling import sampling_on
from shiftbayes.model.shift import names_of, place
from shiftbayes.pooling.question import Question
from shiftbayes.pooling.survey import Survey
from shiftbayes.trees.dated_tree import DatedTree


class FittingTrees:
    """With `match` "ancestor", a tree that lacks a named clade keeps what the name spans in it.

    Attributes:
        causes: For each tree, why it is left out; "" if it is not.
        places: The trees that are not.
        clades: The `name` and `size` of each named clade, and the number of trees `lacking` it.
    """

    def __init__(self, survey: Survey, question: Question, match: str) -> None:
        self._survey, self._question, named = survey, question, question.clades
        self.causes = [""] * len(survey.numbers)
        self._messages: dict[str, str] = {}
        self._leave_out(survey.lacking, "the selected clade is not monophyletic")
        remaining = survey.having
        for one in remaining if named.names else ():
            named.count(survey.tree(one))
        named.settle()

        lacking, shapes = Counter[str](), dict[Hashable, list[int]]()
        for one in remaining:
            tree = survey.tree(one)
            absent = [
                n for n, node in zip(named.names, named.nodes_in(tree), strict=False) if node < 0
            ]
            lacking.update(absent)
            if absent and match == "tips":
                self.causes[one] = f"{absent[0]} is not monophyletic"
            elif (shape := self._shape(one, tree)) is not None:
                shapes.setdefault(shape, []).append(one)
        self.clades = [
            {"name": name, "size": size, "lacking": lacking[name]}
            for name, size in zip(named.names, named.sizes, strict=False)
        ]
        self.places = max(shapes.values(), key=len, default=[])
        self._leave_out(set(remaining) - set(self.places), "the model has other parameters")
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

    def _shape(self, one: int, tree: DatedTree) -> Hashable:
        """What must be alike for parameters to mean the same; None if there is no model."""
        try:
            model = self._question.model(tree)
        except InputError as error:
            self.causes[one] = self._cause_of_error(tree)
            self._messages.setdefault(self.causes[one], str(error))
            return None
        return model.parameters.names, tuple(shift.parent for shift in model.shifts)

    def _cause_of_error(self, tree: DatedTree) -> str:
        keywords = self._question.keywords_on(tree)
        shifts = keywords.get("shifts", ())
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
