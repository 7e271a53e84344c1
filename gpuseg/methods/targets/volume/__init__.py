"""`segment(volume=True)`: decide once for a whole volume, from a sample of its planes.

A single plane may be empty, or mostly pore, or show only the dim cap of an object. So no plane decides for
itself. The method is gpuseg's own.

1. Sample some planes (`sample`), and remove their hot pixels (`hot_pixels`).
2. Leave out the planes of padding or air at either end (`ends`), and the air around a core (`specimen`) or
   else the frame or fill that most planes have.
3. Split what is left into two phases at one threshold, after as little smoothing as its noise needs
   (`phases`). Unless the target says otherwise, the foreground is the phase that is made of convex bodies
   (`convexity`), or else the rarer one. Dim cells get a lower threshold (`dim_objects`).
4. Where no one threshold serves, as for a colour, search each plane for the same target and polarity.
5. Estimate how likely the mask is to be wrong (`doubt`).

`search` takes these steps, and applies the outcome to any run of planes.
"""
