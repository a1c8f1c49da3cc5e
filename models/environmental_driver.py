"""Did speciation follow an environmental curve? Copy this file and edit it.

A curve that mostly rises or falls with age can stand in for any trend, so the fit is compared with
a plain trend as well as with constant rates.
"""

import numpy as np
import numpyro.distributions as dist

import shiftbayes as sb

# For your own data: sb.read_curve("temperature.txt", smooth=1) and sb.read_tree("tree.nwk").
ages = np.linspace(0, 20, 41)
temperature = sb.Curve(ages, 15 + 5 * np.sin(ages / 2))
truth = {"lambda_M": 0.25, "lambda_slope_M": 0.2, "mu_M": 0.1}
tree = sb.simulate(truth, crown_age=20, rates={"lambda": temperature}, seed=1).tree

models = {
    "temperature": sb.Model(tree, rates={"lambda": temperature}),
    "constant": sb.Model(tree),
    "trend": sb.Model(tree, rates={"lambda": "exponential"}),
}
priors = {"lambda_slope_M": dist.Normal(0, 0.2)}  # a degree multiplies speciation by exp(slope)

result = sb.summarize(sb.sample(models["temperature"], priors=priors, seed=1))
slope = result["parameters"]["lambda_slope_M"]
print(result["verdict"])
print(f"Slope {slope['estimate']:.3f}, 95% interval {slope['lower']:.3f} to {slope['upper']:.3f}")

for row in sb.compare(models, priors={"temperature": priors}, seed=1):
    print(f"{row['model']}: log Bayes factor {row['log_bayes_factor']:.2f} against the best")
