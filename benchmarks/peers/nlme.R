# nlme with a residual variance for each laboratory; prints the REML criterion.
# usage: Rscript nlme.R FILE.csv
library(nlme)
data <- data.table::fread(commandArgs(TRUE)[1], stringsAsFactors = TRUE, data.table = FALSE)
fit <- lme(y ~ t, random = ~ t | subject, data = data, weights = varIdent(form = ~ 1 | lab),
           control = lmeControl(apVar = FALSE, returnObject = TRUE))
cat(sprintf("%.6f\n", -2 * logLik(fit)))
