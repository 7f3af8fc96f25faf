# lme4 on one CSV, set up as a user in a hurry would: fread, and no derivative check.
# usage: Rscript lme4.R FILE.csv FORMULA [WEIGHTS]    ("{}" as the response fits every column g<number>)
suppressMessages(library(lme4))
args <- commandArgs(TRUE)
data <- data.table::fread(args[1], stringsAsFactors = TRUE, data.table = FALSE)
control <- lmerControl(calc.derivs = FALSE, check.conv.singular = "ignore")
precision <- if (length(args) > 2) data[[args[3]]]
start <- proc.time()[["elapsed"]]
if (startsWith(args[2], "{}")) {
  genes <- grep("^g[0-9]+$", names(data), value = TRUE)
  design <- cbind(data[setdiff(names(data), genes)], y = data[[genes[1]]])
  fit <- lmer(sub("{}", "y", args[2], fixed = TRUE), design, weights = precision, control = control)
  criteria <- parallel::mclapply(genes, function(gene) {
    one <- refit(fit, data[[gene]], control = control)
    vcov(one)
    REMLcrit(one)
  }, mc.cores = parallel::detectCores())
  criterion <- sum(unlist(criteria))
} else {
  fit <- lmer(as.formula(args[2]), data, weights = precision, control = control)
  invisible(vcov(fit))
  criterion <- REMLcrit(fit)
}
cat(sprintf('{"criterion": %.6f, "fit_seconds": %.3f, "evaluations": %d}\n',
            criterion, proc.time()[["elapsed"]] - start, fit@optinfo$feval))
