# Time R's step, or a loop of glm.fit over resamples, on a CSV file. It prints the seconds, and any terms chosen.
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[2])
if (arguments[1] == "step") {
  seconds <- system.time(found <- step(glm(y ~ ., binomial, rows), direction = "both", trace = 0))[["elapsed"]]
  cat(seconds, attr(terms(found), "term.labels"))
} else {
  X <- model.matrix(y ~ ., rows)
  loop <- function() for (resample in 1:200) {
    drawn <- sample.int(nrow(X), replace = TRUE)
    glm.fit(X[drawn, ], rows$y[drawn], family = binomial())
  }
  cat(min(replicate(3, system.time(loop())[["elapsed"]])))
}
