"""Likelihoods as pure JAX functions of arrays. Equations are those of Laudanno et al. (2021)."""
