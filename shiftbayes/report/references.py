"""The works that a methods paragraph may cite."""

import re

_WORKS = {
    ("Etienne et al.", 2012): "Etienne, R. S., Haegeman, B., Stadler, T., Aze, T., Pearson, P. N., "
    "Purvis, A. and Phillimore, A. B. (2012). Diversity-dependence brings molecular phylogenies "
    "closer to agreement with the fossil record. Proceedings of the Royal Society B 279:1300-1309.",
    ("FitzJohn", 2012): "FitzJohn, R. G. (2012). Diversitree: comparative phylogenetic analyses of "
    "diversification in R. Methods in Ecology and Evolution 3:1084-1092.",
    ("FitzJohn et al.", 2009): "FitzJohn, R. G., Maddison, W. P. and Otto, S. P. (2009). "
    "Estimating trait-dependent speciation and extinction rates from incompletely resolved "
    "phylogenies. Systematic Biology 58:595-611.",
    ("Hoffman and Gelman", 2014): "Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler: "
    "adaptively setting path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning "
    "Research 15:1593-1623.",
    ("Kass and Raftery", 1995): "Kass, R. E. and Raftery, A. E. (1995). Bayes factors. Journal of "
    "the American Statistical Association 90:773-795.",
    ("Laudanno et al.", 2021): "Laudanno, G., Haegeman, B., Rabosky, D. L. and Etienne, R. S. "
    "(2021). Detecting lineage-specific shifts in diversification: a proper likelihood approach. "
    "Systematic Biology 70:389-407.",
    ("Louca and Pennell", 2020): "Louca, S. and Pennell, M. W. (2020). Extant timetrees are "
    "consistent with a myriad of diversification histories. Nature 580:502-505.",
    ("Maddison et al.", 2007): "Maddison, W. P., Midford, P. E. and Otto, S. P. (2007). Estimating "
    "a binary character's effect on speciation and extinction. Systematic Biology 56:701-710.",
    ("Nee et al.", 1994): "Nee, S., May, R. M. and Harvey, P. H. (1994). The reconstructed "
    "evolutionary process. Philosophical Transactions of the Royal Society B 344:305-311.",
    ("Phan et al.", 2019): "Phan, D., Pradhan, N. and Jankowiak, M. (2019). Composable effects for "
    "flexible and accelerated probabilistic programming in NumPyro. arXiv:1912.11554.",
    ("Vehtari et al.", 2021): "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B. and Bürkner, "
    "P.-C. (2021). Rank-normalization, folding, and localization: an improved R-hat for assessing "
    "convergence of MCMC. Bayesian Analysis 16:667-718.",
}


def references_in(text: str) -> list[str]:
    """Those that it cites, as "Nee et al. (1994)" or "Nee et al. 1994"."""
    return [
        work
        for (authors, year), work in _WORKS.items()
        if re.search(rf"{re.escape(authors)} \(?{year}", text)
    ]
