# Writes results.json beside this script: what R and mgcv give on five of R's real data sets.
# Run from the repository's root: Rscript tests/reference/make.R
library(splines)
suppressMessages(library(mgcv))

sets <- list(
  list("MASS", "mcycle", "times", "accel"),
  list("datasets", "cars", "speed", "dist"),
  list("datasets", "faithful", "waiting", "eruptions"),
  list("datasets", "airquality", "Temp", "Ozone"),
  list("MASS", "Boston", "lstat", "medv")
)

results <- lapply(sets, function(set) {
  frame <- getExportedValue(set[[1]], set[[2]])
  d <- na.omit(data.frame(x = frame[[set[[3]]]], y = frame[[set[[4]]]]))
  ends <- range(d$x)
  inside <- data.frame(x = seq(ends[1], ends[2], length.out = 7))
  wider <- data.frame(x = seq(ends[1] - diff(ends) / 10, ends[2] + diff(ends) / 10, length.out = 7))
  knots <- unname(quantile(unique(d$x), 0:7 / 7))

  linear <- function(formula) {
    fit <- lm(formula, d)
    suppressWarnings(sapply(c("confidence", "prediction"), function(kind) {
      unname(predict(fit, wider, interval = kind))
    }, simplify = FALSE))
  }
  additive <- function(kind, knots) {
    formula <- y ~ s(x, bs = kind, k = if (kind == "ps") 10 else 8)
    chosen <- gam(formula, data = d, knots = list(x = knots), method = "REML")
    # The default method estimates sigma^2 as RSS / (n - edf).
    fixed <- gam(formula, data = d, knots = list(x = knots), sp = 2)
    at <- predict(fixed, inside, se.fit = TRUE)
    scale <- fixed$smooth[[1]]$S.scale
    list(lam = 2 / scale, mean = c(at$fit), se = c(at$se.fit), edf = sum(fixed$edf),
         reml_edf = sum(chosen$edf), reml_mean = c(predict(chosen, inside)))
  }
  classic <- smooth.spline(d$x, d$y, all.knots = TRUE, lambda = 1e-3)
  list(
    source = set, knots = knots, inside = inside$x, wider = wider$x,
    bs = linear(y ~ bs(x, knots = knots[2:7], Boundary.knots = ends)),
    ns = linear(y ~ ns(x, knots = knots[2:7], Boundary.knots = ends)),
    smooth_spline = list(lambda = 1e-3, mean = predict(classic, inside$x)$y, df = classic$df),
    cr = additive("cr", knots), cc = additive("cc", knots),
    ps = additive("ps", ends[1] + diff(ends) * (-3:10) / 7)
  )
})
writeLines(jsonlite::toJSON(results, digits = I(15), auto_unbox = TRUE), "tests/reference/results.json")
