# Fits a progression model to a file of rates.py, and prints the seconds and the log-likelihood.
suppressMessages(library(msm))
arguments <- commandArgs(trailingOnly = TRUE)
visits <- read.csv(arguments[1])
visits$grade <- visits$grade + 1
guess <- rbind(c(0, 0.15, 0, 0.05), c(0, 0, 0.25, 0.1), c(0, 0, 0, 0.3), 0)
mistakes <- rbind(c(0, 0.1, 0, 0), c(0.1, 0, 0.1, 0), c(0, 0.1, 0, 0), 0)
fit <- function(...) {
  msm(grade ~ years, id, visits, qmatrix = guess, deathexact = 4, hessian = FALSE,
      control = list(fnscale = nrow(visits)), ...)
}
seconds <- system.time(fitted <- switch(arguments[2],
  observed = fit(),
  covariate = fit(covariates = ~age),
  misclassified = fit(ematrix = mistakes)
))[["elapsed"]]
cat("\n", seconds, sprintf("%.4f", -fitted$minus2loglik / 2), "\n")
