# Writes additive.json beside this script: mgcv's fits of airquality at fixed smoothing parameters.
# Run from the repository's root: Rscript tests/reference/make_additive.R
suppressMessages(library(mgcv))

d <- na.omit(airquality)
formula <- Ozone ~ factor(Month) + s(Wind, bs = "cr", k = 8) + s(Temp, bs = "cr", k = 8)
fit <- gam(formula, data = d, weights = Day, sp = c(30, 900))
at <- predict(fit, d[1:12, ], se.fit = TRUE)
result <- list(
  mean = unname(c(at$fit)), se = unname(c(at$se.fit)) / sqrt(fit$sig2),
  edf = summary(fit)$edf
)
result$lam <- c(30, 900) / sapply(fit$smooth, function(term) term$S.scale)
writeLines(jsonlite::toJSON(result, digits = I(15)), "tests/reference/additive.json")
