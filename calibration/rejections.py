"""How often the bootstrap test rejects on trees whose shift changed nothing."""

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

import shiftbayes as sb
from shiftbayes.inference.hypotheses import hypotheses
from shiftbayes.inference.likelihood_ratio import likelihood_ratio

DUMMY = {"lambda_M": 0.4, "mu_M": 0.15, "lambda_S": 0.4, "mu_S": 0.15}
REPLICATES = 19  # the fewest at which a test can have exactly the level 0.05
QUESTIONS = {
    "Named lineage, both rates": ("subclade", "both"),
    "Named lineage, speciation": ("subclade", "speciation"),
    "Any lineage, both rates": ("crown", "both"),
}
ALPHA = 0.001


def one_tree(condition, change, number):
    run = sb.simulate(
        DUMMY, crown_age=10, shift_age=6, condition=condition, seed=2, replicate=number
    )
    shifts = run.shifts if condition == "subclade" else [sb.Shift(lineage="any", age=6)]
    question = hypotheses(sb.Model(run.tree, shifts), change)
    return likelihood_ratio(question, REPLICATES, 1000 + number).p_value


def check(trees):
    print("| Question | Trees with a p-value | Rejected at 0.05 | p | Rejected at 0.2 | p |")
    print("|---|---|---|---|---|---|")
    passed = True
    for label, question in QUESTIONS.items():
        found = np.array(Parallel(-1)(delayed(one_tree)(*question, n) for n in range(trees)))
        found, cells = found[~np.isnan(found)], []
        for level in (0.05, 0.2):
            rejected = int(np.sum(found <= level + 1e-9))
            nominal = stats.binomtest(rejected, len(found), level).pvalue
            cells.append(f"{rejected / len(found):.1%} | {nominal:.2g}")
            passed &= nominal > ALPHA
        print(f"| {label} | {len(found)} | {' | '.join(cells)} |", flush=True)
    print()
    return passed
