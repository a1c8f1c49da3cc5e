"""Priors, posterior sampling and maximum likelihood for any `Model`."""
