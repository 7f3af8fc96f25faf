# R's reading of generated formulas and expressions, for tests/formula/test_against_r.py.
# usage: Rscript formula_terms.R [COUNT [OUTPUT.json]]
args <- commandArgs(TRUE)
here <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
count <- if (length(args) > 0) as.integer(args[1]) else 100
output <- if (length(args) > 1) args[2] else file.path(here, "formula_terms.json")
set.seed(1)
pick <- function(x) x[[sample.int(length(x), 1)]]

arithmetic <- function(depth) {
  if (depth == 0) {
    return(pick(c("x", "z", "`w`", "`dose mg`", "`if`", "lambda.1", "2", "0.50", ".25", "1e5", "150000", "1e-4",
                  "0.00012", "1234567.125", "1.5E+10", "3.14159265358979323", "100", "1e-15")))
  }
  inner <- function() arithmetic(sample.int(depth, 1) - 1)
  switch(pick(c("infix", "infix", "infix", "sign", "parentheses", "call", "logic")),
    infix = paste0(inner(), pick(c("+", " - ", "*", " / ", "^", "**", " %% ", "%/%")), inner()),
    sign = paste0(pick(c("-", "+")), inner()),
    parentheses = paste0("( ", inner(), ")"),
    call = sprintf(pick(c("log(%s)", "log(%s,base=2)", "sqrt( %s )", "scale(%s,center=F)", "I(%s)")), inner()),
    logic = paste0("(", pick(c("", "!")), inner(), pick(c("<=", ">", "==", "!=")), inner(),
                   pick(c("", "&f=='a\"b'", "|!x>1&TRUE")), ")"))
}

# Full parentheses show how R grouped the operators.
grouping <- function(e) {
  if (!is.call(e) || grepl("^[A-Za-z]", as.character(e[[1]]))) return(deparse1(e, backtick = TRUE))
  paste0("[", paste(c(as.character(e[[1]]), vapply(as.list(e)[-1], grouping, "")), collapse = " "), "]")
}

crossing <- function(depth) {
  if (depth == 0) return(pick(c("a", "b", "c", "d", "e", "log(x)", "`g h`", "poly(z,2)")))
  inner <- function() crossing(sample.int(depth, 1) - 1)
  switch(pick(c("infix", "infix", "sum", "power")),
    infix = paste0(inner(), pick(c(":", ":", "*", "/", " %in% ")), inner()),
    sum = paste0("(", inner(), "+", inner(), ")"),
    power = paste0("(", inner(), "+", inner(), "+", inner(), ")^", pick(2:3)))
}

formula_record <- function() {
  rhs <- crossing(pick(0:3))
  for (i in seq_len(pick(0:3))) {
    rhs <- paste(rhs, pick(c("+", "+", "-")), if (runif(1) < 0.2) pick(c("0", "1", "(a - 1)")) else crossing(pick(0:2)))
  }
  read <- terms(as.formula(paste("y ~", rhs)))
  labels <- attr(read, "term.labels")
  codes <- vapply(seq_along(labels), function(j) gsub("0", "", paste(attr(read, "factors")[, j], collapse = "")), "")
  list(rhs = rhs, intercept = attr(read, "intercept") == 1, labels = I(labels), codes = I(codes))
}

expression_record <- function() {
  text <- arithmetic(pick(1:4))
  list(text = text, deparsed = deparse1(str2lang(text), backtick = TRUE), grouping = grouping(str2lang(text)))
}

records <- function(make) paste(replicate(count, jsonlite::toJSON(make(), auto_unbox = TRUE)), collapse = ",\n")
writeLines(c('{"formulas": [', records(formula_record), '], "expressions": [', records(expression_record), "]}"), output)
