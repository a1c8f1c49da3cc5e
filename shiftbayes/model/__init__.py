"""A tree and a question about it, turned into the arrays that the likelihood takes."""
