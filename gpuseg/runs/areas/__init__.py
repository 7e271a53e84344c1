"""Zones and regions of interest: parts of an image that the user gives as polygons or as a label image."""
