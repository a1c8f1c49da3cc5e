"""BiSSE and MuSSE the slow way: every branch by itself, and a forward simulator."""

import numpy as np
from scipy.integrate import solve_ivp

import shiftbayes as sb


def params_of(speciation, extinction, transition):
    states = range(len(speciation))
    return (
        {f"lambda_{i}": speciation[i] for i in states}
        | {f"mu_{i}": extinction[i] for i in states}
        | {f"q_{i}_{j}": transition[i][j] for i in states for j in states if i != j}
    )


def log_likelihood(tree, states, rates, sampling, root="observed", conditioned=True):
    """Carries D and 1 - E up each branch, as Maddison et al. (2007) do."""
    birth, death, change = (np.array(one, float) for one in rates)
    count, sampling = len(birth), np.array(sampling, float)
    generator = change - np.diag(change.sum(axis=1))

    def slopes(_, both):
        alive, density = both[:count], both[count:]
        return np.r_[
            birth * alive * (1 - alive) - death * alive + generator @ alive,
            (2 * birth * (1 - alive) - birth - death) * density + generator @ density,
        ]

    survivals, logs = {}, {}
    for node, label in zip(tree.tip_nodes, tree.labels, strict=True):
        options = range(count) if states[label] is None else np.ravel(states[label])
        survivals[node] = sampling
        logs[node] = np.where(np.isin(range(count), options), np.log(sampling), -np.inf)
    with np.errstate(divide="ignore"):
        for node in range(len(tree.ages) - 1, 0, -1):
            parent, alive, log = tree.parents[node], survivals[node], logs[node]
            if log.max() == -np.inf:
                return -np.inf
            if length := tree.ages[parent] - tree.ages[node]:
                start, first = np.r_[alive, np.exp(log - log.max())], 1e-6 * length
                end = solve_ivp(
                    slopes, (0, length), start, "DOP853", rtol=1e-12, atol=1e-60, first_step=first
                ).y[:, -1]
                alive, log = end[:count], np.log(end[count:]) + log.max()
            survivals[parent] = alive
            logs[parent] = logs[parent] + log + np.log(birth) if parent in logs else log
    density = np.exp(logs[0] - logs[0].max())
    if root == "equilibrium":
        values, vectors = np.linalg.eig((generator + np.diag(birth - death)).T)
        root = abs(vectors[:, values.real.argmax()])
    weights = np.array({"observed": density, "flat": np.ones(count)}.get(str(root), root), float)
    chance = weights @ (birth * survivals[0] ** 2) if conditioned else weights.sum()
    return np.log(weights @ density / chance) + logs[0].max()


def simulate(rates, sampling, crown_age, root, rng):
    """A tree of the sampled species and their states, given that both crown lineages leave some."""
    birth, death, change = rates

    def grow(age, state, states):
        """A clade's Newick and its age, or None."""
        while True:
            events = np.array([birth[state], death[state], *change[state]])
            age -= float(rng.exponential(1 / events.sum()))
            if age <= 0:
                if rng.random() >= sampling[state]:
                    return None
                states[label := f"t{len(states)}"] = state
                return label, 0.0
            event = int(np.searchsorted(events.cumsum(), rng.random() * events.sum()))
            if event == 1:
                return None
            if event == 0:
                kept = list(filter(None, (grow(age, state, states) for _ in range(2))))
                return joined(kept, age) if len(kept) == 2 else next(iter(kept), None)
            state = event - 2

    def joined(clades, age):
        return f"({','.join(f'{text}:{age - bottom!r}' for text, bottom in clades)})", age

    while True:
        states = {}
        if all(clades := [grow(crown_age, root, states) for _ in range(2)]):
            return sb.parse_tree(joined(clades, crown_age)[0] + ";"), states
