"""Twins for several shifts that follow the number of species itself, up to a generous bound."""

import numpy as np
from scipy.linalg import expm

from tests.twins import p_and_u


def _generator(rates, size, visible):
    """Eq. E1 of Laudanno et al. (2021), for the number of hidden species."""
    speciation, extinction = rates
    m = np.arange(size)
    return (
        np.diag(-(speciation + extinction) * (m + visible))
        + np.diag(speciation * (m[:-1] + 2 * visible), -1)
        + np.diag(extinction * m[1:], 1)
    )


def log_regime(rates, start, founders, splits, shifts, sampling, hidden_shift=None, size=150):
    """One regime's factor of the likelihood, without conditioning."""
    events = [(age, 0, "split") for age in splits] + [(age, 1, "shift") for age in shifts]
    events += [(hidden_shift, 1, "hidden")] * (hidden_shift is not None)
    chances, visible, now, m = np.eye(size)[0], founders, start, np.arange(size)
    for age, _, kind in sorted(events, reverse=True):
        chances, now = expm(_generator(rates, size, visible) * (now - age)) @ chances, age
        if kind == "split":
            chances, visible = chances * rates[0], visible + 1
        elif kind == "shift":
            chances, visible = chances / (m + visible), visible - 1
        else:
            chances = np.append((chances * m / (m + visible))[1:], 0)
    chances = expm(_generator(rates, size, visible) * now) @ chances
    return np.log(chances @ (1 - sampling) ** m * sampling**visible)


def crown_chance(rates, crown_age, shifts, sampling, condition, lost=None, size=150):
    """That every shift happens and both crown lineages succeed, not counting shift `lost`."""
    left, right = np.arange(size)[:, None], np.arange(size)
    chances = np.zeros((2, 2, size, size))  # by whether each side has been given a shift
    chances[0, 0, 1, 1], now = 1, crown_age
    for age in [*sorted(shifts, reverse=True), 0]:
        step, now = transition(rates, now - age, size).T, age
        chances = step @ chances @ step.T
        if age:
            counts = condition != "all" and age != lost
            share, chances = chances / np.maximum(left + right, 1), np.zeros_like(chances)
            for a, b in np.ndindex(2, 2):
                chances[int(a or counts), b, :-1] += (share[a, b] * left)[1:]
                chances[a, int(b or counts), :, :-1] += (share[a, b] * right)[:, 1:]
    success = np.array([1 - (1 - sampling) ** right, np.ones(size)])
    return np.einsum("abij,ai,bj->", chances, success, success)


def transition(rates, span, size):
    """[n, m] is the chance that n species become m, from eq. B1 by convolution."""
    births = rates[0] * span
    critical = 1 / (1 + births), births / (1 + births)
    p, u = critical if rates[0] == rates[1] else p_and_u(*rates, span)[:2]
    one = np.append(1 - p, p * (1 - u) * u ** np.arange(size - 1))
    rows = [np.eye(size)[0]]
    for _ in range(size - 1):
        rows.append(np.convolve(rows[-1], one)[:size])
    return np.array(rows)
