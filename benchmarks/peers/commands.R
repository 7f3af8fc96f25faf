# One job of benchmarks/commands.py. Prints its seconds, without the loading of packages.
# usage: Rscript commands.R FILE.csv FULL REDUCED JOB    (the job "save" writes the model that "predict" reads)
args <- commandArgs(TRUE)
job <- args[4]
needs <- list(summary = "lmerTest", anova = "lmerTest", by = "lmerTest", means = c("lmerTest", "emmeans"),
              `kenward-roger` = c("lmerTest", "pbkrtest"))
for (package in c("data.table", "lme4", needs[[job]])) suppressMessages(library(package, character.only = TRUE))
control <- lmerControl(calc.derivs = FALSE, check.conv.singular = "ignore")
saved <- sub("csv$", "rds", args[1])

start <- proc.time()[["elapsed"]]
data <- fread(args[1], stringsAsFactors = TRUE, data.table = FALSE)
fit <- function(formula = args[2], rows = data, ...) lmer(as.formula(formula), rows, control = control, ...)
result <- suppressMessages(suppressWarnings(switch(job,
  save = saveRDS(fit(), saved, compress = FALSE),
  summary = capture.output(summary(fit())),
  modes = as.data.frame(ranef(fit())),
  rows = with(list(m = fit()), cbind(fitted(m), residuals(m), hatvalues(m), cooks.distance(m))),
  anova = anova(fit(), type = 2),
  `kenward-roger` = anova(fit(), type = 2, ddf = "Kenward-Roger"),
  means = summary(emmeans(fit(), pairwise ~ arm, lmer.df = "satterthwaite", lmerTest.limit = Inf, data = data)),
  compare = anova(fit(REML = FALSE), fit(args[3], REML = FALSE)),
  profile = confint(fit()),
  bootstrap = confint(fit(), method = "boot", nsim = 200),
  simulate = simulate(fit(), 20),
  predict = predict(readRDS(saved), data, se.fit = TRUE),
  by = parallel::mclapply(split(data, data$region), function(rows) coef(summary(fit(rows = rows))),
                          mc.cores = parallel::detectCores())
)))
cat(proc.time()[["elapsed"]] - start, "\n")
