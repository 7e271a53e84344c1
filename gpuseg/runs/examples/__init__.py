"""Find the labelled examples that `fit` learns from, among arrays or among files.

For files, `search` pairs inputs with their label files, of which `retouched` picks a run's. `drawing` reads
one such file, `legend` decides what the values mean in the whole set, and `learning` fits the model.
"""
