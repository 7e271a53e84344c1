"""The kernels that every target shares. `methods.targets` has an overview of the stages and their terms.

In the order in which they run: `plane`, `pyramid`, `smoothing`, `cells` and `masks`. `rows` has their common
helpers. In every kernel, `p` is the image's number in its chunk.
"""
