# Usage: Rscript families.R clm|clogit TABLE.csv. Prints the seconds, the slopes, and their errors.
given <- commandArgs(TRUE)
table <- read.csv(given[2])
slopes <- grep("^x", names(table), value = TRUE)
if (given[1] == "clm") {
  table$y <- ordered(table$y)
  fit <- function() ordinal::clm(reformulate(slopes, "y"), data = table)
} else {
  library(survival)
  fit <- function() clogit(reformulate(c(slopes, "strata(set)"), "y"), data = table)
}
seconds <- min(replicate(3, system.time(errors <<- sqrt(diag(vcov(model <<- fit()))))[["elapsed"]]))
cat(format(c(seconds, coef(model)[slopes], errors[slopes]), digits = 15))
