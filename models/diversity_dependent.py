"""Has a radiation filled its niche? Copy this file and edit it.

The main clade has constant rates. A subclade escaped from it, and speciates more slowly as it
grows.
"""

import numpyro.distributions as dist

import shiftbayes as sb

# For your own data: sb.read_tree("tree.nwk"), [sb.Shift(["tip", "tip"], age)] and missing={"S": 3}.
truth = {"lambda_M": 0.2, "mu_M": 0.05, "lambda_S": 1.5, "mu_S": 0.05, "K_S": 30}
rates = {"S": "linear_speciation"}
simulated = sb.simulate(truth, crown_age=15, shift_age=9, rates=rates, seed=1)
model = sb.Model(simulated.tree, simulated.shifts, rates=rates, tied={"mu_S": "mu_M"})
priors = {"K_S": dist.LogNormal(4, 1)}  # 95% between 8 and 390 species

posterior = sb.sample(model, priors=priors, seed=1)
result = sb.summarize(posterior)
capacity = result["parameters"]["K_S"]
print(result["verdict"])
print(
    f"K {capacity['median']:.1f}, 95% interval {capacity['lower']:.1f} to {capacity['upper']:.1f}"
)
sb.diversity_figure(model, sb.diversity_through_time(model, posterior)).savefig("diversity.svg")

models = {"diversity dependence": model, "constant rates": model.replace(rates="constant")}
for row in sb.compare(models, priors={"diversity dependence": priors}, seed=1):
    print(f"{row['model']}: log Bayes factor {row['log_bayes_factor']:.2f} against the best")
