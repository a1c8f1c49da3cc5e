"""How much work each kind of device is given at once."""

from typing import NamedTuple

from shiftbayes.devices import chosen

MOST_TIPS = 2**21  # in all the trees of one batch, which bounds the host's memory


class Batching(NamedTuple):
    """Attributes:
    side_by_side: Whether calls run as one vectorised program. Each then waits for the slowest.
    calls: The most calls in one program.
    bytes: The most memory for them; one after another, only their arguments count.
    tasks: Posteriors, or climbs that count species, that take turns.
    models: That are maximised together.
    costly_models: The same for replicates that count species, which take seconds each.
    """

    side_by_side: bool
    calls: int
    bytes: int
    tasks: int
    models: int
    costly_models: int


BY_PLATFORM = {
    "cpu": Batching(False, calls=32, bytes=2**25, tasks=1, models=64, costly_models=8),
    "gpu": Batching(True, calls=2**14, bytes=2**32, tasks=512, models=4096, costly_models=512),
}


def batching(platform: str | None = None) -> Batching:
    """By default, that of the chosen device."""
    return BY_PLATFORM.get(platform or chosen().device.platform, BY_PLATFORM["cpu"])


def batching_of_tasks() -> Batching:
    """That of the device which tasks will find, on a cluster too."""
    return batching(chosen().for_tasks.partition(":")[0])
