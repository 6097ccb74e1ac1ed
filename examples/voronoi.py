"""Template matching divides the plane into Voronoi cells."""

import numpy as np

import fastpr
from fastpr import plot

rng = np.random.default_rng(3)
templates, points = rng.random((8, 2)), rng.random((500, 2))

ax = plot.decision_regions(fastpr.NearestCentroid.from_templates(templates, range(8)), points)
ax.set(aspect="equal", title="500 points, each given to the nearest of 8 templates")
ax.figure.savefig("voronoi.png", dpi=100)
