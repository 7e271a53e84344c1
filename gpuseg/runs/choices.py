"""Values that the command's options take. This imports nothing, since `gpuseg --help` reads it."""

ANNOTATIONS = ("coco", "yolo", "polygons")
# the values of --save
EXTRAS = ("overlays", "quantized", "cutouts", "regions", "objects", "memberships", "bilevel", *ANNOTATIONS)
DECODERS = ("cpu", "gpu")  # the values of --decoder
NOTHING = "nothing"  # the value of --expect with which each image is guessed on its own
