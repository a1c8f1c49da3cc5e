"""Did any lineage shift at this age, seen in the tree or not? Copy this file and edit it.

The generalized likelihood (eq. 23) has a mode for each lineage that could have shifted. Plain NUTS
stays in one of them, so this script gives its NumPyro priors to `shiftbayes.sample`, which moves
between them.
"""

import numpy as np
import numpyro.distributions as dist

import shiftbayes as sb

# For your own data: tree = sb.read_tree("tree.nwk").
truth = {"lambda_M": 0.3, "mu_M": 0.1, "lambda_S": 1.1, "mu_S": 0.1}
tree = sb.simulate(truth, crown_age=15, shift_age=5, seed=1).tree

model = sb.Model(tree, [sb.Shift(lineage="any", age=5)])
main = {"lambda_M": dist.LogNormal(np.log(0.5), 1), "mu_M": dist.Exponential(5)}
priors = main | {"lambda_S": dist.LogNormal(np.log(0.5), 1), "mu_S": dist.Exponential(5)}

result = sb.summarize(sb.sample(model, priors=priors, seed=1))
print(result["verdict"])
for lineage in result["lineages"][:3]:
    clade = " to ".join(lineage["tips"])
    print(f"{clade} ({lineage['size']} tips): probability {lineage['probability']:.3f}")
print(f"An unobserved lineage: probability {result['unobserved_probability']:.3f}")

# A dummy shift on any lineage is the model without one (eq. 24), so the two can be compared.
models = {"a shift": model, "no shift": sb.Model(tree)}
for row in sb.compare(models, priors={"a shift": priors, "no shift": main}, seed=1):
    print(f"{row['model']}: log Bayes factor {row['log_bayes_factor']:.2f} against the best")
