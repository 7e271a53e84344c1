"""The memberships of fuzzy c-means, which grey and colour share."""
