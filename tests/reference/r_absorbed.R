# Writes r_absorbed.json. Run it from this folder: Rscript r_absorbed.R
# It needs fixest, MASS, sandwich and jsonlite. The made-up columns are built in the same way in test_absorbed.py.
suppressMessages({library(fixest); library(sandwich); library(jsonlite)})

d <- MASS::bacteria
i <- seq_len(nrow(d))
d <- transform(d, y = as.integer(y == "y"), x = sin(i), z = cos(3 * i), o = (i %% 5) / 10, w = 1 + i %% 3, g = i %% 23)
plain <- ssc(K.adj = FALSE, G.adj = TRUE, G.df = "conventional")
described <- function(formula, ...) {
  m <- feglm(formula, d, "logit", glm.tol = 1e-12, fixef.tol = 1e-11, notes = FALSE, ...)
  errors <- function(kind) I(unname(se(m, vcov = kind, ssc = plain)))
  list(coef = I(unname(coef(m))), se = errors("iid"), by_id = errors(~ID), two_ways = errors(~ ID + g), deviance = deviance(m))
}
ordinary <- glm(y ~ x + trt, binomial, d, control = list(epsilon = 1e-14))
write_json(list(
  one = described(y ~ x + week | ID),
  two = described(y ~ x + z | ID + week),
  crossed = described(y ~ x + z | ID + week^hilo),
  weighted = described(y ~ x + z | ID + week, weights = ~w, offset = ~o),
  ordinary = sqrt(diag(vcovCL(ordinary, ~ ID + g, type = "HC0", multi0 = FALSE)))
), "r_absorbed.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
