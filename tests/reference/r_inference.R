# Writes r_inference.json. Run it from this folder: Rscript r_inference.R
# It needs MASS, sandwich, car, brglm2, pROC and jsonlite. The data is MASS's birthwt, with made-up weights,
# offsets, trials and clusters that test_inference.py builds in the same way.
suppressMessages({library(sandwich); library(car); library(brglm2); library(pROC); library(jsonlite)})

d <- MASS::birthwt
i <- seq_len(nrow(d))
d <- transform(d, race = factor(race), w = 1 + i %% 3, s = 0.5 + (i %% 7) / 4, o = (i %% 5) / 10, g = i %% 23,
               n = 2 + i %% 4, k = low + (i %% 3 == 0))
form <- low ~ smoke * lwt + race + log(age)
control <- glm.control(epsilon = 1e-14, maxit = 100)
fit <- function(formula, data = d, ...) {
  first <- suppressWarnings(do.call(glm, list(formula, binomial, data, control = control, ...)))
  suppressWarnings(do.call(glm, list(formula, binomial, data, control = control, start = coef(first), ...)))
}
se <- function(v) unname(sqrt(diag(v)))
robust <- function(m, groups) list(
  HC0 = se(vcovHC(m, "HC0")), HC1 = se(vcovHC(m, "HC1")), HC3 = se(vcovHC(m, "HC3")),
  cluster = se(vcovCL(m, cluster = groups, type = "HC0")))
firth <- function(formula, ...) {
  m <- do.call(glm, list(formula, binomial, d, method = "brglmFit", type = "AS_mean", epsilon = 1e-13, ...))
  list(coef = unname(coef(m)), se = se(vcov(m)))
}

m <- fit(form)
repeated <- d[rep(i, d$w), ]
grouped <- update(form, cbind(k, n - k) ~ .)

# Average marginal effects from their definition, with the delta method by finite differences.
mean_probability <- function(beta, data) mean(plogis(model.matrix(form, data) %*% beta))
effect <- function(after, before, scale = 1) {
  value <- function(beta) (mean_probability(beta, after) - mean_probability(beta, before)) / scale
  gradient <- sapply(seq_along(coef(m)), function(j) {
    step <- replace(0 * coef(m), j, 1e-3 * se(vcov(m))[j])
    (value(coef(m) + step) - value(coef(m) - step)) / (2 * step[j])
  })
  c(value(coef(m)), sqrt(drop(gradient %*% vcov(m) %*% gradient)))
}
as_race <- function(level) transform(d, race = factor(level, levels(d$race)))
nudged <- function(name, by) replace(d, name, list(d[[name]] + by))

link <- predict(m, d[1:3, ], se.fit = TRUE)
test <- d[i %% 2 == 0, ]
scores <- predict(fit(form, d[i %% 2 == 1, ]), test)

write_json(digits = NA, auto_unbox = TRUE, pretty = TRUE, path = "r_inference.json", list(
  version = R.version.string,
  robust = list(plain = robust(m, d$g), weights = robust(fit(form, repeated), repeated$g),
                sampling = robust(fit(form, weights = d$s), d$g), trials = robust(fit(grouped), d$g)),
  firth = list(plain = firth(form), weights = firth(form, weights = d$w), offset = firth(form, offset = d$o),
               trials = firth(grouped)),
  nested = anova(fit(low ~ smoke + lwt), m)$Deviance[2],
  wald = linearHypothesis(m, c("race2 = race3", "2 * smoke + lwt = 1"))$Chisq[2],
  vif = unname(suppressMessages(vif(m))[, 1]),
  influence = lapply(list(plain = m, trials = fit(grouped, weights = d$w)), function(each) lapply(list(
    leverage = hatvalues(each), cooks_distance = cooks.distance(each), residual = residuals(each, "response"),
    pearson_residual = residuals(each, "pearson"), deviance_residual = residuals(each, "deviance")),
    function(values) unname(values[c(1:3, 187:189)]))),
  margins = list(
    smoke = effect(transform(d, smoke = 1), transform(d, smoke = 0)),
    lwt = effect(nudged("lwt", 0.01), nudged("lwt", -0.01), 0.02),
    `C(race)[T.2]` = effect(as_race(2), as_race(1)), `C(race)[T.3]` = effect(as_race(3), as_race(1)),
    age = effect(nudged("age", 0.005), nudged("age", -0.005), 0.01)),
  predicted_upper = unname(plogis(link$fit + qnorm(0.95) * link$se.fit)),
  evaluation = list(
    auc = as.numeric(auc(test$low, scores, direction = "<", quiet = TRUE)),
    ks = unname(suppressWarnings(ks.test(scores[test$low == 1], scores[test$low == 0]))$statistic),
    calibration_slope = unname(coef(fit(low ~ scores, cbind(test, scores)))[2]),
    calibration_intercept = unname(coef(fit(low ~ 1, test, offset = scores))))
))
