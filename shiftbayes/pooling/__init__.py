"""An analysis of each tree of a posterior sample, and the results pooled."""
