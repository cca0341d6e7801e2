"""From a solver to a posterior: priors, quadrature over lam, the curve interface, plots."""
