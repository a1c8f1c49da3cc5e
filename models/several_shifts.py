"""Several shifts whose sizes inform each other. Copy this file and edit it.

Each shift multiplies its parent's speciation by a factor. The factors come from one log-normal
distribution, whose centre and spread are estimated, so small clades borrow from large ones. All
regimes share one turnover (extinction over speciation).
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import shiftbayes as sb

numpyro.enable_x64()
numpyro.set_host_device_count(4)  # a device for each chain

# For your own data: tree = sb.read_tree("tree.nwk") and a list of sb.Shift(["A", "B"], age=5).
speciation = {"M": 0.2, "S1": 0.6, "S2": 0.6, "S3": 1.8}
truth = {f"lambda_{name}": rate for name, rate in speciation.items()}
truth |= {f"mu_{name}": 0.2 * rate for name, rate in speciation.items()}
simulated = sb.simulate(truth, crown_age=20, shift_age=[8, 6, 2], within={"S3": "S1"}, seed=1)
model = sb.Model(simulated.tree, simulated.shifts)
oldest_first = sorted(model.shifts, key=lambda shift: -shift.age)


def several_shifts():
    main = numpyro.sample("lambda_M", dist.LogNormal(np.log(model.typical_rate), 1.5))
    turnover = numpyro.sample("turnover", dist.Uniform(0, 1))
    centre = numpyro.sample("typical_factor", dist.LogNormal(0, 1))
    spread = numpyro.sample("spread", dist.LogNormal(np.log(0.4), 0.5))
    rates = {"lambda_M": main, "mu_M": turnover * main}
    for shift in oldest_first:
        factor = numpyro.sample(f"factor_{shift.name}", dist.LogNormal(jnp.log(centre), spread))
        rates[f"lambda_{shift.name}"] = factor * rates[f"lambda_{shift.parent}"]
        rates[f"mu_{shift.name}"] = factor * rates[f"mu_{shift.parent}"]
    numpyro.factor("tree", model.jax_log_likelihood(rates))


mcmc = MCMC(
    NUTS(several_shifts, dense_mass=True, target_accept_prob=0.9),
    num_warmup=500,
    num_samples=1000,
    num_chains=4,
    progress_bar=False,
)
mcmc.run(jax.random.key(1))
mcmc.print_summary()

lower, median, upper = np.quantile(mcmc.get_samples()["typical_factor"], [0.025, 0.5, 0.975])
print(f"A shift multiplies the rates by {median:.2f}, 95% interval {lower:.2f} to {upper:.2f}")
