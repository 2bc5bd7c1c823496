// The SIMD entry points. Compiled once for each instruction set and precision, as FFTGC_SIMD.
#include "map.h"
#include "row.h"
#include "short_columns.h"
#include "squares.h"
#include "sweep.h"

namespace fftgc::kernels {

extern const Simd<T> FFTGC_SIMD;
const Simd<T> FFTGC_SIMD = {W, sweep_tasks, run_rows, run_short_columns, fold_row, transpose_band, map_rows};

}  // namespace fftgc::kernels
