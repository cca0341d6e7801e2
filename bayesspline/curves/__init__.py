"""What every fitted curve answers: bands, draws, marginals, plots and the export."""
