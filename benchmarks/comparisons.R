# Usage: Rscript comparisons.R TABLE.csv. Prints a line for each job: its seconds, and its errors.
library(marginaleffects)
table <- read.csv(commandArgs(TRUE)[1])
model <- glm(y ~ age + smoke * sex + region + x, binomial, table)
jobs <- list(
  \() avg_slopes(model),
  \() avg_predictions(model, variables = list(smoke = 0:1), by = c("smoke", "sex"), type = "response"),
  \() avg_comparisons(model, variables = "smoke", by = "sex", comparison = "lnratioavg"),
  \() avg_comparisons(model, variables = list(age = c(40, 60)))
)
for (job in jobs) {
  seconds <- min(replicate(2, system.time(found <<- job())[["elapsed"]]))
  cat(format(c(seconds, found$std.error), digits = 15), "\n")
}
