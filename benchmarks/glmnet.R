# Usage: Rscript glmnet.R FOLDER ROWS COLUMNS THRESHOLD FOLDS. Prints seconds, and writes the coefficients.
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
numbers <- function(name) {
  path <- file.path(given[1], name)
  readBin(path, "double", file.size(path) / 8)
}
x <- matrix(numbers("X"), as.integer(given[2]), as.integer(given[3]))
glmnet.control(fdev = 0, devmax = 1)
settings <- list(x, numbers("y"), family = "binomial", lambda = numbers("alphas"), standardize = FALSE,
                 thresh = as.numeric(given[4]), maxit = 1e8)
folds <- as.integer(given[5])
invisible(coef(glmnet(x[, 1:2], settings[[2]], family = "binomial")))
seconds <- system.time(
  fit <- if (folds) do.call(cv.glmnet, c(settings, nfolds = folds))$glmnet.fit else do.call(glmnet, settings)
)[["elapsed"]]
writeBin(as.vector(as.matrix(coef(fit))), file.path(given[1], "coef"))
cat(seconds)
