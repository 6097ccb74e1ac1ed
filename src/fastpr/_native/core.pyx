"""Everything that is compiled once for each vector path and floating-point type."""

from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from fastpr._native.codes cimport *
from fastpr._native.forms cimport *
from fastpr._native.pool cimport *
from fastpr._native.ranking cimport *
from fastpr._native.simd cimport *
from fastpr._native.tile cimport *

VECTOR_LANES = LANES
PANEL_LANES = LANES * TILE_VECTORS
ROWS_PER_TILE = TILE_ROWS

include "rows.pxi"
include "sweep.pxi"
include "sources.pxi"
include "endings.pxi"
include "nearest.pxi"
include "linear.pxi"
include "moments.pxi"
include "smo.pxi"
