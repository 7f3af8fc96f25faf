# lme4's criterion, with its default settings, for each design of benchmarks/optima.py.
#
#     Rscript optima.R DESIGNS RESULTS
#
# Both files are JSON lines. A design has seed, formula, reml, weights and columns; a result has seed, and criterion
# or error.

suppressPackageStartupMessages(library(lme4))

fit_design <- function(design) {
  arguments <- list(
    formula = as.formula(design$formula),
    data = as.data.frame(design$columns, stringsAsFactors = TRUE),
    REML = design$reml
  )
  if (!is.null(design$weights)) arguments$weights <- as.name(design$weights)
  model <- suppressMessages(suppressWarnings(do.call(lmer, arguments)))
  list(criterion = -2 * as.numeric(logLik(model)))
}

paths <- commandArgs(trailingOnly = TRUE)
results <- vapply(readLines(paths[1]), function(line) {
  design <- jsonlite::fromJSON(line)
  outcome <- tryCatch(fit_design(design), error = function(problem) list(error = conditionMessage(problem)))
  jsonlite::toJSON(c(list(seed = design$seed), outcome), auto_unbox = TRUE, digits = NA, na = "null")
}, "")
writeLines(results, paths[2])
