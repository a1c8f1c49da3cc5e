# Times one job of an installed peer, and prints its seconds and its log-likelihood.
# Usage: Rscript peers.R JOB FILE RESOLUTION REPEATS
# FILE has a line each for: the four rates, or with each K six, and DDD's cond; the shift's age and its branch's top; the main clade's
# branching times; the shifted clade's.
arguments <- commandArgs(trailingOnly = TRUE)
lines <- lapply(strsplit(readLines(arguments[2]), " "), as.numeric)
resolution <- as.numeric(arguments[3])
repeats <- as.numeric(arguments[4])
rates <- lines[[1]]
age <- lines[[2]][1]
main <- lines[[3]]
times <- list(main, c(age, lines[[4]]))
log_lineages <- log(sum(main > age) + 1) # sls adds this to the log-likelihood

job <- switch(arguments[1],
  DDD = function() {
    DDD::dd_KI_loglik(
      c(rates[1:2], Inf, rates[3:4], Inf, age), c(resolution, 1, 0, lines[[2]][2], 0, 2, 1),
      main, lines[[4]], 0,
      methode = "odeint::runge_kutta_fehlberg78"
    )
  },
  DDD_linear = function() {
    DDD::dd_KI_loglik(
      c(rates[1:6], age), c(resolution, 1, rates[7], lines[[2]][2], 0, 2, 1),
      main, lines[[4]], 0,
      methode = "odeint::runge_kutta_fehlberg78"
    )
  },
  DDD_linear_ml = function() {
    DDD::dd_KI_ML(
      main, lines[[4]], lines[[2]][2],
      initparsopt = rates[1:6], idparsopt = 1:6, parsfix = age, idparsfix = 7, res = resolution,
      ddmodel = 1, cond = rates[7], correction = TRUE, methode = "odeint::runge_kutta_fehlberg78"
    )$loglik
  },
  sls = function() sls::loglik_sls_p(rates, times, cond = 3, n_max = resolution) - log_lineages,
  sls_ml = function() sls::sls_ml(brts = times, cond = 3, verbose = FALSE)$loglik - log_lineages
)

# Loading packages and R's byte-compilation are not held against the peer.
invisible(lapply(c("DDD", "sls"), loadNamespace))
if (repeats > 1) invisible(c(job(), job()))
seconds <- system.time(for (turn in seq_len(repeats)) value <- job())[["elapsed"]]
cat(sprintf("\n%.9g %.15g\n", seconds / repeats, value))
