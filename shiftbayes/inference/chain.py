"""One Markov chain, compiled: NumPyro's NUTS for the rates, and other moves for the rest.

The likelihood jumps wherever a shift's age passes a split elsewhere in the tree. Hamiltonian
dynamics cannot follow a jump, whereas a slice sampler does not mind one. Nor can they cross
between the modes of an unmapped shift, for which there are independent proposals.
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
from shiftbayes.inference.warping import WarpedTarget
from shiftbayes.likelihood.batched import Batchable

CHUNK = 100  # iterations a call; progress is shown and Ctrl-C is heard in between
MAX_SHRINKS = 200
JUMPS = 3  # proposals an iteration
_UNKNOWN_ENERGY = 1e100

Sampled = Target | WarpedTarget
_key_of = partial(jax.random.wrap_key_data, impl="threefry2x32")


class Chain(NamedTuple):
    nuts: Any  # NumPyro's HMCState
    rest: Array  # the unknown ages, or a warped target's component


def _start_nuts(
    target: Sampled, position: Array, entropy: Array, acceptance: Array, warmup: int
) -> tuple[Any, Callable[..., Any]]:
    start, step = hmc(
        potential_fn_gen=lambda rest: lambda position: target.potential(position, rest)
    )
    state = start(
        ParamInfo(position, jnp.asarray(_UNKNOWN_ENERGY, float), jnp.zeros_like(position)),
        warmup,
        dense_mass=True,
        target_accept_prob=acceptance,
        trajectory_length=None,
        model_args=(None,),
        rng_key=_key_of(entropy),
    )
    return state, step


def _begin(target: Sampled, position: Array, rest: Array, entropy: Array, warmup: int) -> Chain:
    """A chain at `position`.

    Its first step has length zero, so NUTS stays put and fills in the energy and its gradient.
    Computing them here would compile the likelihood a second time.
    """
    state, _ = _start_nuts(target, position, entropy, jnp.zeros(()), warmup)
    adaptation = state.adapt_state._replace(step_size=jnp.zeros(()))
    state = state._replace(adapt_state=adaptation)
    return _with_keys(Chain(jax.tree.map(_strongly_typed, state), rest), jax.random.key_data)


def _with_keys(chain: Chain, convert: Callable[[Array], Array]) -> Chain:
    """Between calls the random keys are plain numbers, which NumPy can stack."""
    state, adaptation = chain.nuts, chain.nuts.adapt_state
    adaptation = adaptation._replace(rng_key=convert(adaptation.rng_key))
    state = state._replace(rng_key=convert(state.rng_key), adapt_state=adaptation)
    return chain._replace(nuts=state)


def _strongly_typed(leaf: Array) -> Array:
    """Or the chain's type would change after one call, and `advance` would compile twice."""
    return leaf.astype(leaf.dtype) if jnp.issubdtype(leaf.dtype, jnp.number) else leaf


def _advance(
    target: Sampled, chain: Chain, acceptance: Array, warmup: int
) -> tuple[Chain, dict[str, Array]]:
    """`CHUNK` more iterations, adapting during the chain's first `warmup`."""
    # NumPyro keeps the settings in a closure, which only starting a chain fills.
    _, nuts_step = _start_nuts(target, chain.nuts.z, jnp.zeros(2, jnp.uint32), acceptance, warmup)

    def iterate(chain: Chain, _: None) -> tuple[Chain, dict[str, Array]]:
        if len(chain.nuts.z):
            chain = chain._replace(nuts=nuts_step(chain.nuts, (chain.rest,)))
        if isinstance(target, WarpedTarget):
            chain = lax.fori_loop(0, JUMPS, lambda _, chain: _jump(target, chain), chain)
        elif len(chain.rest):
            chain = _slice_ages(target, chain)
        state = chain.nuts
        return chain, {
            "draws": target.values(state.z, chain.rest),
            "diverging": state.diverging,
            "energy": state.energy,
            "lp": -state.potential_energy,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
            "n_steps": state.num_steps,
        }

    chain, chunk = lax.scan(iterate, _with_keys(chain, _key_of), length=CHUNK)
    return _with_keys(chain, jax.random.key_data), chunk


def _jump(target: WarpedTarget, chain: Chain) -> Chain:
    """A Metropolis-Hastings step to an independent draw from the mixture."""
    state = chain.nuts
    key, proposal_key = jax.random.split(state.rng_key)
    position, component, uniform = target.propose(proposal_key)
    energy, gradient = jax.value_and_grad(target.potential)(position, component)
    log_odds = state.potential_energy + target.log_proposal(state.z)
    log_odds -= energy + target.log_proposal(position)
    moved = Chain(state._replace(z=position, potential_energy=energy, z_grad=gradient), component)
    chain = lax.cond(jnp.log(uniform) < log_odds, lambda: moved, lambda: chain)
    return chain._replace(nuts=chain.nuts._replace(rng_key=key))


def _slice_ages(target: Target, chain: Chain) -> Chain:
    # With one age, carrying the gradient along spares compiling the likelihood once more.
    several = len(chain.rest) > 1
    chain = lax.fori_loop(0, len(chain.rest), partial(_slice_age, target, not several), chain)
    if not several:
        return chain
    gradient = jax.grad(target.potential)(chain.nuts.z, chain.rest)
    return chain._replace(nuts=chain.nuts._replace(z_grad=gradient))


def _slice_age(target: Target, with_gradient: bool, index: Array, chain: Chain) -> Chain:
    """Redraw one age given all else, shrinking from its whole branch (Neal 2003, figure 5)."""
    state, age = chain.nuts, chain.rest[index]
    key, slice_key = jax.random.split(state.rng_key)
    uniforms = jax.random.uniform(slice_key, (MAX_SHRINKS + 1,))
    ceiling = state.potential_energy - jnp.log1p(-uniforms[-1])

    def shrink(search: tuple[Chain, Array, Array]) -> tuple[Chain, Array, Array]:
        _, ends, tries = search
        proposal = ends[0] + uniforms[tries] * (ends[1] - ends[0])
        ages = chain.rest.at[index].set(proposal)
        if with_gradient:
            energy, gradient = jax.value_and_grad(target.potential)(state.z, ages)
        else:
            energy, gradient = target.potential(state.z, ages), state.z_grad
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


begin = Batchable(_begin, "warmup")
advance = Batchable(_advance, "warmup")
