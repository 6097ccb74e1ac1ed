"""Everything that is compiled once for each vector path and floating-point type."""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY, M_SQRT1_2, NAN, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

from fastpr._native.codes cimport *
from fastpr._native.exact cimport Exact
from fastpr._native.forms cimport *
from fastpr._native.pool cimport *
from fastpr._native.ranking cimport *
from fastpr._native.simd cimport *
from fastpr._native.tile cimport *

VECTOR_LANES = LANES
PANEL_LANES = PANEL
SPARSE_TILE_VECTORS = SPARSE_VECTORS
ROWS_PER_TILE = TILE_ROWS
CODE_LIMIT = MAX_CODE
CODE_GAIN = BYTE_GAIN

include "rows.pxi"
include "sweep.pxi"
include "ladder.pxi"
include "dense.pxi"
include "sparse.pxi"
include "table.pxi"
include "coded.pxi"
include "endings.pxi"
include "shortlist.pxi"
include "nearest.pxi"
include "within.pxi"
include "tree.pxi"
include "linear.pxi"
include "scores.pxi"
include "moments.pxi"
include "cholesky.pxi"
include "smo.pxi"
include "pivoting.pxi"
include "direct.pxi"
