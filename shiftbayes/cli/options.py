"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

TreeFile = Annotated[
    Path,
    Argument(metavar="TREE", help="A dated tree, or a sample of trees: Newick, NEXUS or NeXML."),
]
Out = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="Folder for the results. Default: a new one, named for the command."
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in the folder.")]
Seed = Annotated[int | None, Option(metavar="N", help="Repeat a run. The seed is always recorded.")]
Sampling = Annotated[
    list[str] | None,
    Option(
        metavar="[WHICH=]VALUE",
        help="The share of living species that are in the tree (default 1), a prior on it such as "
        "'Beta(12,8)', or a file of fractions or richness by clade. WHICH gives one regime (S) or "
        "one clade of the file its own, or with --states one state. Repeatable.",
    ),
]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="[REGIME=]N",
        help="In place of --sampling, how many living species are not in the tree: in total, or "
        "repeated by regime, such as M=6.",
    ),
]
SharedDiversity = Annotated[
    bool, Option("--shared-diversity", help="One K limits all regimes' species together.")
]
ModelFile = Annotated[
    Path | None,
    Option("--model", metavar="FILE", help="A model in TOML. Options add to it, and override it."),
]
Rates = Annotated[
    list[str] | None,
    Option(
        metavar="[WHICH=]LAW",
        help="How rates depend on time: constant, exponential, piecewise:AGE,AGE or curve:FILE. "
        "Or on diversity: linear_speciation, linear_speciation_zero_at_K, power_speciation, "
        "linear_extinction or power_extinction. "
        "WHICH is a rate (lambda, mu), a regime (M) or both (lambda_M). Repeatable.",
    ),
]
Epochs = Annotated[
    list[float] | None,
    Option("--epoch", metavar="AGE", help="The main clade's rates change at this age. Repeatable."),
]
Condition = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="What must leave tips. crown: both crown lineages. subclade: the shifted lineage "
        "too. all: and both crown lineages keep unshifted tips. none: nothing. "
        "Default: subclade for an observed shift, otherwise crown.",
    ),
]
StemAge = Annotated[
    float | None, Option(metavar="AGE", help="Start from one lineage at this age, not the crown.")
]
Shifts = Annotated[
    list[str] | None,
    Option(
        "--shift",
        metavar="TIP,TIP[@AGE]",
        help="A shift on the branch above these tips' common ancestor. Without an age, the age is "
        "estimated. Repeatable.",
    ),
]
Lineage = Annotated[
    str | None,
    Option(
        metavar="WHICH@AGE",
        help="A shift at this age, on an observed, unobserved or any lineage.",
    ),
]
Likelihood = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="For comparison, the uncorrected likelihood of BAMM and MEDUSA: recompute or pass-up.",
    ),
]
Fix = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="Fix a parameter: mu_M=0. Repeatable.")
]
Tie = Annotated[
    list[str] | None, Option(metavar="NAME=NAME", help="Tie two rates: mu_S=mu_M. Repeatable.")
]
Prior = Annotated[
    list[str] | None,
    Option(metavar="NAME=PRIOR", help="Replace a prior: 'mu_M=Exponential(10)'. Repeatable."),
]
Draws = Annotated[
    int | None, Option(metavar="N", help="Draws a chain before the first verdict. Default: 1000.")
]
MaxDraws = Annotated[
    int | None, Option(metavar="N", help="The most draws a chain. Default: 32000.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON and nothing else.")]
