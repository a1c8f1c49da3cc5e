"""The corrected likelihood inside a NumPyro model of your own. Copy this file and edit it.

`shiftbayes.sample` gives each rate an independent prior. Here the priors are on other quantities:
the factor by which speciation changed, and each regime's turnover (extinction over speciation).
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import shiftbayes as sb

numpyro.enable_x64()
numpyro.set_host_device_count(4)  # a device for each chain

# For your own data: tree = sb.read_tree("tree.nwk") and shifts = [sb.Shift(["A", "B"], age=5)].
truth = {"lambda_M": 0.3, "mu_M": 0.1, "lambda_S": 0.9, "mu_S": 0.1}
simulated = sb.simulate(truth, crown_age=15, shift_age=5, seed=1)
model = sb.Model(simulated.tree, simulated.shifts)


def single_shift():
    speciation = numpyro.sample("lambda_M", dist.LogNormal(np.log(model.typical_rate), 1.5))
    factor = numpyro.sample("factor", dist.LogNormal(0, 1))
    turnover = numpyro.sample("turnover", dist.Uniform(0, 1).expand([2]))
    rates = {
        "lambda_M": speciation,
        "mu_M": turnover[0] * speciation,
        "lambda_S": factor * speciation,
        "mu_S": turnover[1] * factor * speciation,
    }
    for name in ("mu_M", "lambda_S", "mu_S"):
        numpyro.deterministic(name, rates[name])
    numpyro.factor("tree", model.jax_log_likelihood(rates))


mcmc = MCMC(
    NUTS(single_shift, dense_mass=True, target_accept_prob=0.9),
    num_warmup=500,
    num_samples=1000,
    num_chains=4,
    progress_bar=False,
)
mcmc.run(jax.random.key(1))
mcmc.print_summary(exclude_deterministic=False)

lower, median, upper = np.quantile(mcmc.get_samples()["factor"], [0.025, 0.5, 0.975])
print(f"Speciation changed by a factor of {median:.2f}, 95% interval {lower:.2f} to {upper:.2f}")
