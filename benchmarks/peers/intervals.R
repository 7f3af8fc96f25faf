# Usage: intervals.R DATA FORMULA profile|bootstrap REPLICATES
suppressMessages(library(lme4))
args <- commandArgs(trailingOnly = TRUE)
fit <- lmer(as.formula(args[2]), read.csv(args[1]))
set.seed(1)
limits <- suppressMessages(suppressWarnings(
  if (args[3] == "profile") confint(fit) else confint(fit, method = "boot", nsim = as.integer(args[4]))
))
cat(sprintf("%.10g", limits), sep = "\n")
