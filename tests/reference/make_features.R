# Writes features.csv beside this script: fits by mgcv, nlme and lme4 at up to 40 rows of real data.
# Run from the repository's root: Rscript tests/reference/make_features.R
suppressMessages({library(mgcv); library(MASS); library(lme4)})

reml <- function(formula, data, ...) predict(gam(formula, data = data, method = "REML", ...))
ovary <- transform(nlme::Ovary, Mare = factor(as.character(Mare)))
serial <- gamm(
  follicles ~ s(Time), random = list(Mare = ~1), data = ovary, method = "REML",
  correlation = nlme::corCAR1(form = ~ Time | Mare)
)
grades <- reml(V1 ~ s(V2, k = 8) + s(V3, k = 8), biopsy, family = ocat(R = 10))
fits <- list(
  gamma = reml(Volume ~ s(Girth) + s(Height), trees, family = Gamma("log")),
  tweedie = reml(y ~ trt + s(lbase), epil, family = tw()),
  beta = reml(I(Agriculture / 100) ~ s(Education) + s(Examination), swiss, family = betar()),
  student_t = reml(medv ~ s(lstat, k = 20) + s(rm, k = 20), Boston, family = scat()),
  ordinal = grades - mean(grades),
  te = reml(stations ~ mag + te(long, lat, k = 8), quakes),
  ti = reml(log(Ozone) ~ s(Wind) + s(Temp) + ti(Wind, Temp), na.omit(airquality)),
  thin_plate = reml(z ~ s(x, y, k = 50), topo),
  ar = fitted(serial$lme),
  slopes = fitted(lmer(Reaction ~ Days + (Days | Subject), sleepstudy)),
  select = reml(type ~ s(glu) + s(bp) + s(skin) + s(bmi), Pima.tr, family = binomial, select = TRUE)
)
tables <- lapply(names(fits), function(name) {
  rows <- unique(round(seq(1, length(fits[[name]]), length.out = 40)))
  data.frame(model = name, row = rows - 1, link = signif(c(fits[[name]])[rows], 7))
})
write.csv(do.call(rbind, tables), "tests/reference/features.csv", row.names = FALSE, quote = FALSE)
