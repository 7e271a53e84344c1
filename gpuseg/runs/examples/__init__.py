"""Find the labelled examples that `fit` learns from, among arrays or among files."""
