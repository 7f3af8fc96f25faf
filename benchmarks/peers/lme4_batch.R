# A fresh lme4 or lmerTest fit for every column g<number>, on all cores. refit() can give neither df nor gaps.
# usage: Rscript lme4_batch.R FILE.csv FORMULA satterthwaite|none
args <- commandArgs(TRUE)
suppressMessages(library(lme4))
fitter <- if (args[3] == "none") lme4::lmer else suppressMessages(lmerTest::lmer)
data <- data.table::fread(args[1], stringsAsFactors = TRUE, data.table = FALSE)
control <- lmerControl(calc.derivs = FALSE, check.conv.singular = "ignore")
genes <- grep("^g[0-9]+$", names(data), value = TRUE)
design <- data[setdiff(names(data), genes)]
criteria <- parallel::mclapply(genes, function(gene) {
  rows <- cbind(design, y = data[[gene]])
  fit <- fitter(as.formula(sub("{}", "y", args[2], fixed = TRUE)), rows, control = control)
  if (args[3] == "none") vcov(fit) else coef(summary(fit))
  REMLcrit(fit)
}, mc.cores = parallel::detectCores())
cat(sprintf('{"criterion": %.6f}\n', sum(unlist(criteria))))
