# Runs geiger's MEDUSA at its defaults. Usage: Rscript medusa.R TREE
# Prints its CPU seconds; then "shift" and the tips of each shifted clade; then each tip's rates.
suppressMessages(library(geiger))
tree <- read.tree(commandArgs(trailingOnly = TRUE)[1])
timing <- system.time(invisible(capture.output(found <- medusa(tree, warnings = FALSE, ncores = 1))))
tree <- found$cache$phy
cat("seconds", sum(timing[1:2]), "\n")
for (node in found$model$split.at[-1]) cat("shift", tips(tree, node), "\n")
edges <- found$zSummary[found$zSummary[, "dec"] <= Ntip(tree), ]
speciation <- edges[, "r"] / (1 - ifelse(is.na(edges[, "epsilon"]), 0, edges[, "epsilon"]))
cat(paste("tip", tree$tip.label[edges[, "dec"]], speciation, edges[, "r"]), sep = "\n")
