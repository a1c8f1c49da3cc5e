"""One Markov chain, compiled: NumPyro's NUTS for the rates, and slice sampling for shifts' ages.

The likelihood jumps wherever a shift's age passes a split elsewhere in the tree. Hamiltonian
dynamics cannot follow a jump, whereas a slice sampler does not mind one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from shiftbayes.inference.target import Target
from shiftbayes.likelihood.runtime import compiled

CHUNK = 100  # iterations a call; progress is shown and Ctrl-C is heard in between
MAX_SHRINKS = 200
_UNKNOWN_ENERGY = 1e100


class Chain(NamedTuple):
    nuts: Any  # NumPyro's HMCState
    ages: Array


def _start_nuts(
    target: Target, position: Array, entropy: Array, acceptance: Array, warmup: int
) -> tuple[Any, Callable[..., Any]]:
    start, step = hmc(potential_fn_gen=lambda ages: partial(target.potential, ages=ages))
    state = start(
        ParamInfo(position, jnp.asarray(_UNKNOWN_ENERGY, float), jnp.zeros_like(position)),
        warmup,
        dense_mass=True,
        target_accept_prob=acceptance,
        trajectory_length=None,
        model_args=(None,),
        rng_key=jax.random.wrap_key_data(entropy, impl="threefry2x32"),
    )
    return state, step


def _begin(target: Target, position: Array, ages: Array, entropy: Array, warmup: int) -> Chain:
    """A chain at `position`.

    Its first step has length zero, so NUTS stays put and fills in the energy and its gradient.
    Computing them here would compile the likelihood a second time.
    """
    state, _ = _start_nuts(target, position, entropy, jnp.zeros(()), warmup)
    adaptation = state.adapt_state._replace(step_size=jnp.zeros(()))
    state = state._replace(adapt_state=adaptation)
    return Chain(jax.tree.map(_strongly_typed, state), ages)


def _strongly_typed(leaf: Array) -> Array:
    """Or the chain's type would change after one call, and `advance` would compile twice."""
    return leaf.astype(leaf.dtype) if jnp.issubdtype(leaf.dtype, jnp.number) else leaf


def _advance(
    target: Target, chain: Chain, acceptance: Array, warmup: int
) -> tuple[Chain, dict[str, Array]]:
    """`CHUNK` more iterations, adapting during the chain's first `warmup`."""
    # NumPyro keeps the settings in a closure, which only starting a chain fills.
    _, nuts_step = _start_nuts(target, chain.nuts.z, jnp.zeros(2, jnp.uint32), acceptance, warmup)

    def iterate(chain: Chain, _: None) -> tuple[Chain, dict[str, Array]]:
        if len(chain.nuts.z):
            chain = chain._replace(nuts=nuts_step(chain.nuts, (chain.ages,)))
        if len(chain.ages):
            chain = lax.fori_loop(0, len(chain.ages), partial(_slice_age, target), chain)
        state = chain.nuts
        return chain, {
            "draws": jnp.concatenate([target.coordinates.to_rates(state.z)[0], chain.ages]),
            "diverging": state.diverging,
            "energy": state.energy,
            "lp": -state.potential_energy,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
            "n_steps": state.num_steps,
        }

    return lax.scan(iterate, chain, length=CHUNK)


def _slice_age(target: Target, index: Array, chain: Chain) -> Chain:
    """Redraw one age given all else, shrinking from its whole branch (Neal 2003, figure 5)."""
    state, age = chain.nuts, chain.ages[index]
    key, slice_key = jax.random.split(state.rng_key)
    uniforms = jax.random.uniform(slice_key, (MAX_SHRINKS + 1,))
    ceiling = state.potential_energy - jnp.log1p(-uniforms[-1])

    def shrink(search: tuple[Chain, Array, Array]) -> tuple[Chain, Array, Array]:
        _, ends, tries = search
        proposal = ends[0] + uniforms[tries] * (ends[1] - ends[0])
        ages = chain.ages.at[index].set(proposal)
        energy, gradient = jax.value_and_grad(target.potential)(state.z, ages)
        moved = Chain(state._replace(potential_energy=energy, z_grad=gradient), ages)
        inside = energy <= ceiling
        return (
            lax.cond(inside, lambda: moved, lambda: chain),
            ends.at[(proposal > age).astype(int)].set(proposal),
            jnp.where(inside, MAX_SHRINKS, tries + 1),
        )

    start = (chain, target.age_ranges[index], jnp.array(0))
    chain = lax.while_loop(lambda search: search[2] < MAX_SHRINKS, shrink, start)[0]
    return chain._replace(nuts=chain.nuts._replace(rng_key=key))


begin = compiled(_begin, "warmup")
advance = compiled(_advance, "warmup")
