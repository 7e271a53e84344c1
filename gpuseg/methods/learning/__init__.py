"""Models that are fitted to labelled examples.

Fitting: `examples` and `frames` check the labels and draw pixels, and `training_set` adds their `features`.
`cross_validation` trains a `network` on those, `selection` scores it against the built-in targets, and the
best becomes a `model.LearnedModel`. Applying: `prediction` runs the `classifier` and estimates its `doubt`.
"""
