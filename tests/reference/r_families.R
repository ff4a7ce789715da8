# Writes r_families.json. Run it from this folder: Rscript r_families.R
# It needs MASS, ordinal, survival, sandwich and jsonlite. The made-up offsets, weights and clusters are built in the same
# way in test_ordinal.py and test_conditional.py.
suppressMessages({library(ordinal); library(survival); library(sandwich); library(jsonlite)})

se <- function(v) unname(sqrt(diag(v)))
graded <- function(formula, data, ...) {
  do.call(clm, list(formula, data = data, control = clm.control(gradTol = 1e-11, relTol = 1e-13), ...))
}
described <- function(m) list(coef = unname(coef(m)), se = se(vcov(m)), loglik = c(logLik(m)), aic = AIC(m))

housing <- MASS::housing
satisfied <- graded(Sat ~ Infl + Type + Cont, housing, weights = housing$Freq)

d <- MASS::birthwt
i <- seq_len(nrow(d))
d <- transform(d, visits = ordered(pmin(ftv, 3)), race = factor(race), o = (i %% 5) / 10, g = i %% 23)
visits <- graded(visits ~ age + smoke * lwt + race, d)
# Each row's score by central differences, for the sandwiches.
row_loglik <- function(theta) {
  cuts <- c(-Inf, theta[1:3], Inf)
  score <- model.matrix(~ age + smoke * lwt + race, d)[, -1] %*% theta[-(1:3)]
  log(plogis(cuts[as.integer(d$visits) + 1] - score) - plogis(cuts[as.integer(d$visits)] - score))
}
scores <- numDeriv::jacobian(row_loglik, coef(visits))
robust <- function(u, bread, factor = 1) se(factor * bread %*% crossprod(u) %*% bread)

matched <- function(formula, data, ...) clogit(formula, data, control = coxph.control(eps = 1e-11, toler.chol = 1e-13), ...)
pairs <- matched(case ~ spontaneous + induced + strata(stratum), infert)
# With one case in a stratum Breslow's method is exact, and it has score residuals.
breslow <- clogit(case ~ spontaneous + induced + strata(stratum), infert, method = "breslow", init = coef(pairs))
by_stratum <- rowsum(residuals(breslow, "score"), infert$stratum)

write_json(list(
  housing = c(described(satisfied), list(
    lr = drop1(satisfied, test = "Chisq")$LRT[-1],
    profile = unname(confint(profile(satisfied, alpha = 1e-4, nsteps = 100, max.steps = 500))),
    probabilities = unname(predict(satisfied, housing[1:6, -1])$fit))),
  visits = c(described(visits), list(
    HC0 = robust(scores, vcov(visits)), cluster = robust(rowsum(scores, d$g), vcov(visits), 23 / 22))),
  offset = c(described(graded(visits ~ age + lwt + offset(o), d)), list(null = c(logLik(graded(visits ~ offset(o), d))))),
  infert = c(described(pairs), list(
    null = pairs$loglik[1], HC0 = robust(by_stratum, vcov(pairs)),
    cluster = robust(rowsum(by_stratum, seq_len(83) %% 21), vcov(pairs), 21 / 20),
    lr = 2 * (pairs$loglik[2] - matched(case ~ induced + strata(stratum), infert)$loglik[2]))),
  several_cases = described(matched(low ~ lwt + smoke + race + offset(o) + strata(g), d)),
  large_strata = described(matched(rel ~ histol + instit + age + strata(stage), nwtco))
), "r_families.json", digits = 12, auto_unbox = TRUE)
