# Writes r_selection.json. Run it from this folder: Rscript r_selection.R
# It needs MASS and jsonlite.
library(jsonlite)

d <- transform(MASS::birthwt, race = factor(race), ptd = as.integer(ptl > 0))
largest <- low ~ (age + lwt + race + smoke + ptd + ht + ui + ftv) + age:ftv + smoke:ui + race:smoke + age:lwt
described <- function(m) list(
  terms = I(attr(terms(m), "term.labels")), moves = I(trimws(m$anova$Step[-1])), deviance = I(m$anova$`Resid. Dev`), aic = AIC(m)
)
full <- glm(largest, binomial, d)
searches <- list(
  both = step(full, direction = "both", trace = 0),
  backward = step(full, direction = "backward", trace = 0),
  forward = step(glm(low ~ 1, binomial, d), largest, direction = "forward", trace = 0),
  bic = step(full, direction = "both", k = log(nrow(d)), trace = 0),
  keep = step(full, list(lower = ~ age * lwt, upper = largest), direction = "both", trace = 0)
)
base <- glm(low ~ age + smoke, binomial, d)
added <- add1(base, ~ . + lwt + race + ht + ftv + age:smoke, test = "LRT")[-1, ]
screen <- list(terms = rownames(added), lr_p = added$`Pr(>Chi)`, fdr = p.adjust(added$`Pr(>Chi)`, "BH"))
write_json(list(step = lapply(searches, described), screen = screen), "r_selection.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
