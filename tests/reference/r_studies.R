# Writes r_studies.json. Run it from this folder: Rscript r_studies.R
# It needs marginaleffects, survey, rms, car, nnet, ordinal, sandwich, MASS and jsonlite.
suppressMessages({library(marginaleffects); library(survey); library(jsonlite)})
tight <- list(epsilon = 1e-14, maxit = 100)
both <- function(x) list(value = I(x$estimate), se = I(x$std.error))

b <- transform(MASS::birthwt, race = factor(race), w = 1 + age %% 3, g = seq_along(age) %% 25)
m <- glm(low ~ smoke * race + age * smoke + log(lwt), binomial, b, control = tight)
clustered <- sandwich::vcovCL(m, ~g, type = "HC0")
comparisons <- list(
  risks = both(avg_predictions(m, variables = list(smoke = 0:1))),
  risks_by = both(avg_predictions(m, variables = list(smoke = 0:1), by = c("race", "smoke"))),
  risks_observed = both(avg_predictions(m, by = "race")),
  risks_clustered = both(avg_predictions(m, variables = list(smoke = 0:1), vcov = clustered)),
  difference_by = both(avg_comparisons(m, variables = "smoke", by = "race")),
  ratio = both(avg_comparisons(m, variables = c("race", "smoke"), comparison = "lnratioavg")),
  odds_ratio_by = both(avg_comparisons(m, variables = "smoke", by = "race", type = "link")),
  two_ages = both(avg_comparisons(m, variables = list(age = c(20, 30)))),
  slope_at = both(avg_slopes(m, variables = "lwt", newdata = datagrid(age = c(20, 30), grid_type = "counterfactual"), by = "age")),
  other_rows = both(avg_comparisons(m, variables = "smoke", newdata = subset(b, age > 25))),
  interaction = hypotheses(avg_comparisons(m, variables = "smoke", by = "race", hypothesis = ~reference), joint = TRUE, joint_test = "chisq")$p.value,
  anova = I(car::Anova(m, test.statistic = "Wald")$Chisq)
)

h <- transform(MASS::housing[rep(1:72, MASS::housing$Freq), ], Infl = as.character(Infl))
classes <- list(
  ordinal = both(avg_predictions(ordinal::clm(Sat ~ Infl + Type + Cont, data = h), variables = "Cont")),
  multinomial = both(avg_predictions(nnet::multinom(Sat ~ Infl + Type + Cont, h, reltol = 1e-15, trace = FALSE), variables = "Cont"))
)

knots <- quantile(b$lwt, c(0.05, 0.35, 0.65, 0.95))
rcs <- rms::rcs
s <- rms::lrm(low ~ rcs(lwt, knots) + smoke, b, eps = 1e-10)
curve <- rms::contrast(s, list(lwt = c(90, 140, 240), smoke = 0), list(lwt = 120, smoke = 0))
n <- glm(low ~ splines::ns(lwt, df = 3) + smoke, binomial, b, control = tight)
splines <- list(
  coef = I(unname(coef(s))), chisq = I(unname(anova(s)[1:3, "Chi-Square"])),
  curve = list(value = I(unname(curve$Contrast)), se = I(unname(curve$SE))),
  ns = I(unname(predict(n, data.frame(lwt = c(60, 100, 150, 300), smoke = 1))))
)

# The design is made up, in the same way in test_surveys.py.
d <- survival::nwtco
i <- seq_len(nrow(d))
d <- transform(d, stratum = i %/% 270, psu = i %% 2 + (i < 270) * (i %% 3 == 0), w = 1 + i %% 7, x = ifelse(i %% 11, age, NA))
design <- svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = d)
surveyed <- function(design) {
  m <- svyglm(rel ~ factor(stage) + x, design, family = quasibinomial, control = tight)
  list(value = I(unname(coef(m))), se = I(unname(SE(m))), chisq = c(regTermTest(m, "factor(stage)", df = Inf)$chisq))
}
surveys <- list(
  all = surveyed(design),
  domain = surveyed(subset(design, age > 24)),
  part = surveyed(subset(design, stratum > 3 & !(stratum == 8 & psu == 1))),
  unclustered = surveyed(svydesign(~1, strata = ~stratum, weights = ~w, data = d)),
  unstratified = surveyed(subset(svydesign(~stratum, weights = ~w, data = d), age > 24 & stratum > 1))
)
write_json(list(comparisons = comparisons, classes = classes, splines = splines, surveys = surveys),
  "r_studies.json", digits = 10, auto_unbox = TRUE, pretty = TRUE)
