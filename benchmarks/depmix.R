# Fits a three-state GLM-HMM to a file of regression.py, and prints the seconds and the log-likelihood.
suppressMessages(library(depmixS4))
trials <- read.csv(commandArgs(trailingOnly = TRUE)[1])
set.seed(0)
seconds <- system.time({
  blank <- depmix(y ~ a + b + c + d, trials, nstates = 3, family = binomial(), ntimes = tabulate(trials$session + 1))
  fitted <- suppressWarnings(fit(blank, verbose = FALSE))
})[["elapsed"]]
cat("\n", seconds, sprintf("%.4f", logLik(fitted)), "\n")
