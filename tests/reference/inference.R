# Writes inference.csv, a small unbalanced table, and inference.json: what lmerTest, pbkrtest and emmeans say of it.
# usage: Rscript inference.R    (in this folder)
suppressMessages({library(lmerTest); library(emmeans)})
set.seed(11)
n <- 140
draw <- function(prefix, p) paste0(prefix, sample(length(p), n, TRUE, p))
d <- data.frame(g = draw("g", c(1:9)), h = draw("h", rep(1, 6)), a = draw("a", 3:5), b = draw("b", c(2, 3, 3)),
                c = draw("c", 2:3), x = round(rnorm(n, 3), 2), z = round(runif(n, 1, 4), 2),
                k = rbinom(n, 1, 0.3), dose = sample(c(1, 2, 5), n, TRUE), w = round(exp(rnorm(n, 0, 0.6)), 2))
level <- function(column) as.integer(factor(column))
d$s <- paste0("s", level(d$g) %% 3)
d$e <- ifelse(d$a == "a2" & d$b == "b3", "b1", d$b)  # a:e has an empty cell
d$r <- ifelse(d$a == "a1" & d$b == "b1", "b2", d$b)  # and a:r has it at the reference levels
d$y <- round(10 + 0.4 * level(d$a) + 0.3 * (d$b == "b2") * level(d$c) + d$x * (0.5 + rnorm(9, 0, 0.5)[level(d$g)]) +
               rnorm(9, 0, 1.5)[level(d$g)] + rnorm(6, 0, 0.6)[level(d$h)] + rnorm(n), 2)
noise <- rnorm(n)
d$flat <- round(0.3 * d$x + noise - 0.8 * ave(noise, d$g) + rnorm(6)[level(d$h)], 2)  # g's variance is zero
d$tied <- round(d$x * rnorm(9)[level(d$g)] + resid(lm(noise ~ g * x, d)), 2)  # a correlation of one
write.csv(d, "inference.csv", row.names = FALSE, quote = FALSE)

control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10), check.conv.singular = "ignore")
fitted <- function(case) {
  w <- if (isTRUE(case$weighted)) d$w else rep(1, n)
  do.call(lmer, list(as.formula(case$formula), d, REML = !isTRUE(case$ml), weights = w, control = control))
}
columns <- function(table, ...) lapply(c(...), function(name) I(as.data.frame(table)[[name]]))

tests <- function(formula, ..., kr = FALSE) {
  case <- list(formula = formula, ...)
  fit <- fitted(case)
  for (ddf in c("Satterthwaite", if (kr) "Kenward-Roger")) {
    fixed <- columns(coef(summary(fit, ddf = ddf)), std_error = "Std. Error", df = "df", p = "Pr(>|t|)")
    types <- lapply(1:3, function(type) {
      columns(anova(fit, type = type, ddf = ddf), f = "F value", df_num = "NumDF", df_den = "DenDF")
    })
    case$ddf[[tolower(ddf)]] <- list(fixed = fixed, anova = types)
  }
  case
}

means <- function(formula, of, at = NULL, ddf = "satterthwaite", ...) {
  case <- list(formula = formula, of = I(of), at = lapply(at, I), ddf = ddf, ...)
  grid <- emmeans(fitted(case), of, at = as.list(at), lmer.df = ddf, nesting = NULL, data = d)
  shown <- function(x, estimate) {
    columns(summary(x, infer = TRUE), estimate = estimate, std_error = "SE", df = "df", lower = "lower.CL", p = "p.value")
  }
  c(case, list(means = shown(grid, "emmean"), contrasts = shown(pairs(grid), "estimate")))
}

results <- suppressWarnings(suppressMessages(list(
  tests = list(
    tests("y ~ a * b + (1 | g)", kr = TRUE),
    tests("y ~ a * b * c + x + (1 | g) + (1 | h)", kr = TRUE),
    tests("y ~ s * x + a + (x | g) + (1 | h)", kr = TRUE),
    tests("y ~ a * c * x + (x || g)", kr = TRUE),
    tests("y ~ x * z + a + (1 | g/c)", kr = TRUE),
    tests("y ~ a * poly(x, 2) + c * scale(z) + (1 | g)"),
    tests("y ~ 0 + a * b + (1 | g)"),
    tests("y ~ 0 + x + a + b + (1 | g)"),
    tests("y ~ a + a:x + (1 | g)"),
    tests("y ~ a:c + (1 | g)"),
    tests("y ~ a * b + x + (x | g)", weighted = TRUE),
    tests("y ~ s * a + x + (x | g) + (1 | h)", ml = TRUE),
    tests("y ~ a * e + x + (1 | g)", kr = TRUE),
    tests("y ~ a * r + (1 | g)", weighted = TRUE),
    tests("y ~ a * e * c + (1 | g)"),
    tests("y ~ c * a * r + (1 | g)"),
    tests("y ~ a * e * x + (1 | g)"),
    tests("flat ~ s + a + x + (1 | g) + (1 | h)", kr = TRUE),
    tests("flat ~ s + a + (1 | g)", kr = TRUE),
    tests("tied ~ s + x + (x | g)", kr = TRUE),
    tests("flat ~ s + x + (1 | g) + (1 | h)", ml = TRUE, weighted = TRUE)
  ),
  means = list(
    means("y ~ a * b + x + (1 | g)", "a"),
    means("y ~ a * c + s + (x | g)", c("c", "a"), ddf = "kenward-roger"),
    means("y ~ s * poly(x, 2) + scale(z) + I(z^2) + (1 | g)", "s", weighted = TRUE),
    means("y ~ a * x + b + (1 | g)", c("a", "x"), list(x = c(1, 4.5), b = c("b1", "b3"))),
    means("y ~ a * k + factor(dose) + log(z) + offset(sqrt(z)) + (1 | g)", "dose"),
    means("y ~ 0 + a + x:z + I(x > 2) + (1 | g)", "a", list(z = c(1, 2, 6)), ml = TRUE),
    means("y ~ a * e + (1 | g)", "a"),
    means("y ~ a * r + x + (1 | g)", c("a", "r"))
  )
)))
lines <- lapply(results, function(cases) {
  paste(sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(7), na = "null"), collapse = ",\n")
})
cat('{"tests": [\n', lines$tests, '\n], "means": [\n', lines$means, "\n]}\n", sep = "", file = "inference.json")
