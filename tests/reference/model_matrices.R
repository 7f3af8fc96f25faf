# R's model.matrix on varied right-hand sides: its column names, and sum(column * sin(1:n)) for each column.
# The table goes to model_matrices.csv beside the output, and is the same for every count.
# usage: Rscript model_matrices.R [COUNT [OUTPUT.json]]
args <- commandArgs(TRUE)
here <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
count <- if (length(args) > 0) as.integer(args[1]) else 80
output <- if (length(args) > 1) args[2] else file.path(here, "model_matrices.json")
invisible(Sys.setlocale("LC_COLLATE", "C"))
set.seed(1)
pick <- function(x) x[[sample.int(length(x), 1)]]

n <- 32
spread <- function(levels) sample(rep_len(levels, n))
table <- file.path(dirname(output), "model_matrices.csv")
write.csv(data.frame(
  y = round(rnorm(n, 10, 2), 2), x = round(rnorm(n), 2), z = round(runif(n, 0.5, 9), 2),
  `dose mg` = round(runif(n, 1, 4), 1), k = spread(c(2, 5, 10)), a = spread(c("no", "yes")),
  b = spread(c("low", "Mid", "high")), c = spread(c("p", "q", "r", "s")), flag = spread(c(TRUE, FALSE)),
  g = spread(paste0("g", 1:8)), check.names = FALSE
), table, row.names = FALSE, quote = FALSE)
data <- read.csv(table, check.names = FALSE, stringsAsFactors = TRUE)

chosen <- c(
  "1", "0 + x", "0 + a + b", "x + b - 1", "0 + x:a + b", "0 + a:b", "a:b", "a + a:b", "b:a + a", "a * b * c",
  "a/b", "a/b/c", "(a + b)/x", "b %in% a", "0 + a/x", "x:b", "x + x:b", "x:a + a:b", "a:b + a:c + a:b:c",
  "(a + b + x)^2", "(a + b + c)^3 - a:b", "a * b - a", "flag", "0 + flag + a", "flag:x", "0 + I(x > 0) + b",
  "factor(k) * x", "0 + as.factor(k)", "factor(flag)", "poly(x, 3)", "poly(x)", "poly(z, 2) * b",
  "poly(x, 2):poly(z, 2)", "poly(z, degree = 2, raw = TRUE)", "poly(log(z), 2)", "scale(x) * a",
  "scale(z, center = FALSE)", "scale(z, scale = FALSE)", "I(scale(z)^2)", "log(z, 3) + log(z, base = k)",
  "log1p(z) + log2(z) + log10(z)", "exp(x) + sqrt(z) + abs(x) + sin(z) + cos(z)", "I(-x^2) + I(2^-x) + I(x/z)",
  "I(x %% 0.7) + I(x %/% 0.7)", "I(b == 'low') + I(x > 0 & z <= 5)", "I(!flag | a != 'no')", "I(flag * x)",
  "I((x > 0) + (z > 4))", "`dose mg` * a", "I(`dose mg` - 2) + I(k * 1e5)"
)

variables <- c("a", "a", "b", "b", "c", "x", "x", "z", "flag", "`dose mg`", "factor(k)", "log(z)", "scale(x)",
               "poly(z, 2)", "I(x^2)", "I(z > 4)")
piece <- function() {
  shape <- pick(c("A", "A", "A:B", "A:B", "A * B", "A/B", "A:B:C", "(A + B):C", "(A + B + C)^2", "A * B - A",
                  "A/(B + C)", "A * B * C - A:B", "B %in% A"))
  parts <- strsplit(shape, "")[[1]]
  slots <- match(parts, c("A", "B", "C"))
  paste(ifelse(is.na(slots), parts, sample(variables, 3)[slots]), collapse = "")
}
generated <- function() paste0(paste(replicate(pick(1:3), piece()), collapse = " + "), pick(c("", "", " + 0", " - 1")))
while (length(chosen) < count) chosen <- union(chosen, generated())

record <- function(rhs) {
  matrix <- model.matrix(as.formula(paste("y ~", rhs)), data)
  jsonlite::toJSON(list(rhs = rhs, columns = I(as.character(colnames(matrix))),
                        checksums = I(unname(colSums(matrix * sin(1:n))))), auto_unbox = TRUE, digits = I(13))
}
writeLines(c("[", paste(vapply(head(chosen, count), record, ""), collapse = ",\n"), "]"), output)
