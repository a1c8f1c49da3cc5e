"""The forward process. It shares no formula with the likelihood, so each checks the other."""
