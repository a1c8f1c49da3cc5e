# Times one job of an installed diversitree, and prints its seconds and its log-likelihood.
# Usage: Rscript states.R JOB TREE STATES STEPPER TOLERANCE REPEATS RATE...
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(diversitree))
table <- read.csv(arguments[3])
control <- list(backend = "gslode", gsl.stepper = arguments[4], tol = as.numeric(arguments[5]))
likelihood <- make.bisse(read.tree(arguments[2]), setNames(table$state, table$tip), control = control)
repeats <- as.numeric(arguments[6])
rates <- as.numeric(arguments[-(1:6)])

job <- switch(arguments[1],
  value = function() likelihood(rates),
  # Forward differences, which take the fewest values.
  gradient = function() {
    value <- likelihood(rates)
    for (place in seq_along(rates)) likelihood(replace(rates, place, rates[place] * (1 + 1e-4)))
    value
  },
  ml = function() find.mle(likelihood, rates)$lnLik
)

invisible(c(likelihood(rates), likelihood(rates))) # R's byte-compilation is not held against it
seconds <- system.time(for (turn in seq_len(repeats)) value <- job())[["elapsed"]]
cat(sprintf("\n%.9g %.15g\n", seconds / repeats, value))
