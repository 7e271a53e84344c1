"""Models that are fitted to labelled examples.

`examples` checks the labels. `selection` then trains a `classifier` on pixels from `sampling`, scores it
against the built-in targets, and returns the best as a `model.LearnedModel`.
"""
