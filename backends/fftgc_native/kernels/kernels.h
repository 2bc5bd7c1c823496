// Transforms by SIMD code of our own.
#pragma once

#include <array>
#include <string>

#include "../executor/stage.h"
#include "factor.h"
#include "isa.h"

namespace fftgc::kernels {

// The names of the kernels that can run a core, each with its cost as in fftgc.contract.Solver.trips.
// Some kernel can run any Fourier transform or filter over one length.
std::vector<std::pair<std::string, double>> kernels_for(const Core& core, Isa isa);

StagePtr make_kernel(const Core& core, Isa isa, const std::string& name);  // null if that one cannot
StagePtr make_kernel(const Core& core, Isa isa);                           // the expected fastest

// The most bytes of a tile when each row holds several lines.
constexpr size_t kInterleavedBytes = 4 * MiB;

// Scratch beyond this size is avoided even at the price of one more sweep.
constexpr size_t kSpareBytes = 8 * MiB;

// Two sweeps over a row that fits the L2 cache take this many times as long as "row by row".
constexpr double kTwoSweepsSlowdown = 1.3;

// The least share of the lanes or the threads that must have work, for the idle ones hardly to matter.
constexpr double kWellFilled = 0.8;

// The kernels themselves.
StagePtr make_direct(const Core& core, Isa isa);      // lines that fit a tile or the registers, in one sweep
StagePtr make_whole_rows(const Core& core, Isa isa);  // rows that fit a tile by themselves
StagePtr make_short_columns(const Core& core, Isa isa);  // complex columns, in registers
StagePtr make_in_cache(const Core& core, Isa isa);       // several axes of slabs that fit a cache
StagePtr make_two_step(const Core& core, Isa isa);       // one slab of long complex lines, in two sweeps
StagePtr make_square_steps(const Core& core, Isa isa);   // one such row, in place and without scratch
StagePtr make_long_filter(const Core& core, Isa isa);    // one long complex row, in three sweeps
StagePtr make_bluestein(const Core& core, Isa isa);      // one complex row of any length
StagePtr make_rader(const Core& core, Isa isa);          // one complex row of a prime length
StagePtr make_real_row(const Core& core, Isa isa);       // one long real row

// Whether each lane of make_direct takes a whole slab as a row. That costs transposes, but fills the vectors
// when there are too few columns to do so.
bool takes_slabs_as_rows(const Core& core, Isa isa);

// Whether make_direct hands a core to make_short_columns, which can run it and is faster than a tile.
bool suits_short_columns(const Core& core, Isa isa);

// Whether make_two_step fills its vectors with several points of a few columns.
bool moves_in_blocks(const Core& core, Isa isa);

Split row_split(const Core& core, Isa isa);  // of make_whole_rows, unless the rows are short

size_t chirp_length(const Core& core, Isa isa);  // of make_bluestein's convolution

// The cores that make_in_cache runs on one slab, the last axis first.
std::vector<Core> parts_of(const Core& core, Isa isa);

inline bool is_l3_far() { return near_bytes() == l2_bytes(); }

inline size_t width(const Core& core, Isa isa) { return 2 * vector_bytes(isa) / core.item(); }

// Whether rows of `n` complex points are transformed in registers.
inline bool is_short_row(size_t n, const Core& core, Isa isa) {
    return short_row_columns(n, width(core, isa), vector_bytes(isa));
}

// Whether short rows stay in the registers from the source to the destination.
inline bool is_one_step(const Core& core, Isa isa) {
    return core.op == Op::complex ||
           (core.op == Op::real && folds_in_registers(core.row_points(), width(core, isa)));
}

// The share of the lanes of all threads that have work, in one sweep over `slabs` of so many lines each.
inline double share_at_work(const Core& core, Isa isa, size_t slabs, size_t lines) {
    const size_t lanes = width(core, isa);
    return core.busy(slabs * ceil_div(lines, lanes)) * lines / round_up(lines, lanes);
}

// Whether these kernels can work on the arrays as the core's placements describe them.
bool direct_takes_placements(const Core& core, Isa isa);
bool whole_rows_take_placements(const Core& core, Isa isa);

// The arrays of a forward call, with all distances in real numbers.
struct Array {
    size_t slab, point;
    size_t reals;  // in the points of one slab
};
std::array<Array, 2> arrays_of(const Core& core);

// The operands of a forward call on all the slabs, changed for this call.
template <class T>
Operands<T> called(Operands<T> operands, const Call& call) {
    operands.src = static_cast<const T*>(call.src);
    operands.dst = static_cast<T*>(call.dst);
    operands.response = static_cast<const T*>(call.response);
    operands.scale = T(call.scale);
    operands.backward = call.backward;
    operands.upcoming = call.upcoming;
    if (call.backward) std::swap(operands.in, operands.out);
    return operands;
}

}  // namespace fftgc::kernels
