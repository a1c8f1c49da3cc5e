"""Trees and rates that several tests use."""

from dataclasses import replace
from pathlib import Path

import dendropy
import jax
import numpy as np

import shiftbayes as sb

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
NAMES = ("lambda_M", "mu_M", "lambda_S", "mu_S")
RATES = dict(zip(NAMES, (0.4, 0.1, 0.6, 0.1), strict=True))
CONDITIONS = ("none", "crown", "subclade", "all")
DOLPHINS = ("Orcinus_orca", "Delphinus_delphis")

# The branch above (a, b) runs from age 6 to age 1, past other splits at 4, 3 and 2.
SMALL = "((((a:1,b:1):5,(c:3,d:3):3):2,e:8):2,((f:2,g:2):2,h:4):6);"
# One inside another, one of a single tip, and one on a crown lineage.
CLADES = sb.CladeSampling(
    [
        sb.Clade(["a", "d"], 0.5),
        sb.Clade(["a", "b"], 0.1),
        sb.Clade("e", 1.0),
        sb.Clade(["f", "h"], 0.05),
    ],
    backbone=0.8,
)


def random_clades(tree, count, sparsest):
    rng = np.random.default_rng(1)
    nodes = np.flatnonzero(tree.clade_sizes > min(tree.tips / count / 4, 5))[1:]
    spans = (tree.clade_description(node)["tips"] for node in rng.choice(nodes, count, False))
    return sb.CladeSampling([sb.Clade(tips, sparsest ** rng.random()) for tips in spans], 0.9)


def small_model(age=2.5, tips=("a", "b"), **options):
    return sb.Model(sb.parse_tree(SMALL), [sb.Shift(tips, age)], **options)


def table1_model(age=4, scale=1, **options):
    """75 tips from a setting of the paper's Table 1, with ages multiplied by `scale`."""
    tree = sb.read_tree(DATA / "table1.nwk")
    tree = replace(tree, ages=tree.ages * scale)
    return sb.Model(tree, [sb.Shift(["S2", "S13"], age and age * scale)], **options)


def read_with_children_shuffled(path, rng):
    parsed = dendropy.Tree.get(path=path, schema="newick", preserve_underscores=True)
    for node in list(parsed.preorder_internal_node_iter()):
        children = node.child_nodes()
        node.set_child_nodes([children[place] for place in rng.permutation(len(children))])
    return sb.parse_tree(parsed.as_string("newick", unquoted_underscores=True))


def clade_near(tree, size):
    """The node with the nearest number of tips, and two tips that span it."""
    node = int(np.argmin(abs(tree.clade_sizes - size)))
    labels = tree.clade_labels(node)
    return node, [labels[0], labels[-1]]


value_and_gradient = jax.jit(jax.value_and_grad(lambda rates, likelihood: likelihood(rates)))


def gradient_by_differences(likelihood, point, step=1e-5):
    """One-sided, so that it works at a rate of zero, and of the second order."""

    def value(move):
        return float(value_and_gradient(point + move, likelihood)[0])

    moves = step * np.eye(len(point))
    return np.array(
        [(4 * value(one) - value(2 * one) - 3 * value(0)) / (2 * step) for one in moves]
    )
