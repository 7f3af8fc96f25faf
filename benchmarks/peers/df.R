# lmerTest's table of coefficients, by Satterthwaite or Kenward-Roger (through pbkrtest). Prints the df.
# usage: Rscript df.R FILE.csv FORMULA METHOD
suppressMessages(library(lmerTest))
args <- commandArgs(TRUE)
data <- data.table::fread(args[1], stringsAsFactors = TRUE, data.table = FALSE)
fit <- lmer(as.formula(args[2]), data, control = lmerControl(calc.derivs = FALSE, check.conv.singular = "ignore"))
cat(coef(summary(fit, ddf = args[3]))[, "df"], "\n")
