"""A full posterior in 40 functions, with a band, beside peers that choose lam by REML."""



BAM = "predict(bam(y ~ s(x, bs='cr', k=40), data=d, discrete=TRUE), list(x=grid), se.fit=TRUE)"
