"""What a law of diversity dependence asks of lambda, mu and K together."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shiftbayes.errors import InputError
from shiftbayes.model.diversity_laws import DiversityLaw
from shiftbayes.model.laws import Laws, epoch_ends, formula_of


class Regulation(NamedTuple):
    """A law in the epoch of `regime` that ends at age `young`, with its parameters' names.

    The tree needs speciation among `needed` species.
    """

    law: DiversityLaw
    regime: str
    young: float
    speciation: str
    extinction: str
    capacity: str
    needed: int = 0

    @property
    def names(self) -> tuple[str, str, str]:
        return self.speciation, self.extinction, self.capacity

    def floor(self, speciation: Any, extinction: Any) -> Any:
        """K must be above this."""
        if not self.law.has_ceiling:
            return 0.0
        return self.needed * (1 - extinction / speciation if self.law.balanced else 1.0)

    def allows(self, values: Mapping[str, Any]) -> Any:
        """Whether the law can take these values, which may be traced."""
        speciation, extinction, capacity = (values[name] for name in self.names)
        ordered = (extinction <= speciation) | (not self.law.balanced)
        return (capacity == float("inf")) | ordered & ((extinction > 0) | (not self.law.power))

    def check(self, values: Mapping[str, float]) -> None:
        """Of the `values`, some may be absent."""
        speciation, extinction, capacity = (values.get(name) for name in self.names)
        if capacity == float("inf"):
            return
        law = f"The law {self.law.name}"
        for name in self.names[:2] if self.law.power else ():
            if values.get(name) == 0:
                raise InputError(
                    f"{law} cannot take {name} = 0, for its power is log(lambda / mu) / "
                    "log(K + 1). Give a positive rate, or use a linear law."
                )
        if self.law.balanced and (speciation is None or extinction is None):
            return
        if self.law.balanced and extinction > speciation:  # type: ignore[operator]
            raise InputError(
                f"{law} cannot take {self.extinction} = {extinction:.8g} above {self.speciation} "
                f"= {speciation:.8g}: such a clade has no carrying capacity. Lower "
                f"{self.extinction}, or use constant rates."
            )
        floor = 0.0 if speciation == 0 else self.floor(speciation, extinction)
        if capacity is not None and capacity <= floor:
            raise InputError(
                f"{self.capacity} = {capacity:.8g} is too small for the tree: regime "
                f"{self.regime} had to speciate among {self.needed:,} species, which takes "
                f"{self.capacity} above {floor:.8g}{' at these rates' * self.law.balanced}."
            )


def regulations_of(laws: Laws) -> list[Regulation]:
    found = []
    for regime, pair in laws.items():
        for young in epoch_ends(pair):
            for rate in pair:
                if law := rate.law.diversity:
                    speciation, extinction, capacity = formula_of(pair, rate, young)[1]
                    found.append(Regulation(law, regime, young, speciation, extinction, capacity))
    return found
