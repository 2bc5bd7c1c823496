// What the stages hand to the SIMD code. Plain data only: the files under simd/ are compiled once for each
// instruction set, and must share no inline function with the rest of the module.
//
// The SIMD code works on tiles. An *element* of a tile is a vector of real parts and a vector of imaginary
// parts. Each *lane* of the vectors belongs to another line, and lanes mix only where all are parts of one
// row. A tile may be several elements wide: it then has that many for its first point, as many for the
// second, and so on.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../executor/integers.h"
#include "../executor/upcoming.h"

namespace fftgc::kernels {

constexpr size_t kLargestUnrolledRadix = 16;
constexpr size_t kLargestLoopedPrime = 127;  // a convolution is faster for larger ones
constexpr size_t kLoopedBins = 4;            // that the loop for such a prime sums at once
constexpr size_t kTransposeBlock = 64;

template <class T>
struct Convolution;

// Butterflies over `radix` points that lie `stride * run` apart.
template <class T>
struct Level {
    size_t radix;
    size_t stride;      // the points of this axis that are left for the later levels
    size_t run;         // the points of the later axes
    const T* twiddles;  // radix - 1 complex numbers for each index below `stride`
    // A radix that is not unrolled has one of these.
    const T* matrix;  // roots of unity, for kLoopedBins bins at a time
    const Convolution<T>* convolution;
};

// A complex transform within a tile, over one axis or several. Forward, it leaves bin k at place[k];
// backward, it expects it there.
template <class T>
struct Line {
    size_t n;
    size_t last_axis;  // its length
    size_t count;
    const Level<T>* levels;
    const uint32_t* place;  // and place[n] is n
    size_t spare;           // elements that its convolutions need beside the tile
};

// The butterfly of a large radix p, as a cyclic convolution of a length that has only small factors.
template <class T>
struct Convolution {
    Line<T> line;
    const T* spectrum;       // to multiply by, in the order of the line's places
    const uint32_t* powers;  // Rader's algorithm: those of a generator, modulo p. Or else
    const T* chirp;          // Bluestein's: exp(-pi i k^2 / p).
};

// Where the lines of an array are, in real numbers. Either they are adjacent columns (`lane` is 0), or each
// lane takes a contiguous row, which holds `depth` interleaved lines (`point` is 0).
struct Layout {
    size_t slab, lane, point;
};

// The cosine and sine transforms are of type 2 forward, and of type 3 backward.
enum class Kind { complex, real, cosine, sine };

// The twiddles between the two steps of a long transform: a coarse factor for the point and for the slab or
// the group of lanes, times a fine one for the point and the lane.
template <class T>
struct Turns {
    const T* coarse;
    size_t point, slab, group;  // its strides in real numbers
    const T* fine;              // an element for each point, or null. A vector on either side may be read.
};

// The points of each line that an array has, if it lacks some or has them in another order.
struct Listing {
    static constexpr int32_t kMissing = -1;
    size_t points;          // how many; 0 if it has them all, in order
    const uint32_t* slots;  // as a Sweep's, for the array's numbers and then for those that it lacks
    const int32_t* rows;    // where each point is, if simd/listed_columns.h may take them. Otherwise null.
};

// Everything about a sweep over an array that is known at the commit.
template <class T>
struct Sweep {
    Line<T> line;
    size_t n;  // of the transform: twice line.n for a real one of even length
    Kind kind;
    bool is_filter;
    size_t depth;     // lines that are interleaved in a row
    size_t panel;     // groups of lanes in a task
    bool prefetches;  // since the array is not in the L2 cache
    bool is_shared;   // among threads, so other cores may have the cache lines of the destination
    bool claims_own;  // a task fetches its own destination into the L1 cache, and not the next one's
    bool may_shift;   // the tasks of columns may be moved to start on cache lines
    bool look_ahead;  // the next task is prefetched during this one
    bool stream;      // a result that is not the input may bypass the caches
    // For each real number of a row, the vector of the tile that it belongs in. For a column, likewise if the
    // tile were one element wide.
    const uint32_t *signal_slots, *spectrum_slots;
    Listing src, dst;
    // The inverse of `signal_slots`, if simd/real_columns.h takes the sweep. Otherwise null.
    const uint32_t* signal_rows;
    const T* fold;    // -i exp(-2 pi i k / n), which separates the halves of a real transform
    const T* cosine;  // exp(-i pi k / 2n), which turns a real transform into a cosine transform
    T edge;           // see Core
};

template <class T>
struct Operands {
    const T* src;
    T* dst;
    Layout in, out;
    size_t slabs, lanes;  // each slab has that many lanes
    bool backward;
    T scale;
    const Turns<T>*before = nullptr, *after = nullptr;  // only for complex columns
    size_t block = 1;  // complex columns that are stored as one row, with their points interleaved
    const Upcoming* upcoming = nullptr;
    const T* response = nullptr;
    size_t response_slab = 0, response_lane = 0, response_bin = 0, response_depth = 0;  // in real numbers
};

// These two describe a line of a sweep's signal, or of its spectrum.
template <class T>
static constexpr size_t points_of(const Sweep<T>& sweep, bool is_spectrum) {
    return is_spectrum && sweep.kind == Kind::real ? sweep.n / 2 + 1 : sweep.n;
}
static constexpr bool has_real_points(Kind kind, bool is_spectrum) {
    return kind == Kind::real ? !is_spectrum : kind != Kind::complex;
}

// Turns the transform of a real row, taken as `half` complex points, into its half spectrum or back.
template <class T>
struct Fold {
    static constexpr size_t kBlock = 256;
    size_t half;
    const T* coarse;             // exp(-pi i k / half) for k = 0, kBlock, ...
    const T *fine_re, *fine_im;  // -i exp(-pi i k / half) for k from 1 to kBlock, and a vector more
};

// A filter folds forward, multiplies by the response and folds back.
enum class Folding { forward, backward, filter };

constexpr size_t kLongestShortRow = 256, kShortBatchBytes = 4096;

// Whether simd/binary_row.h takes rows of so many complex points.
static constexpr bool is_binary_row(size_t n, size_t width) {
    return n >= 4 && n <= kLongestShortRow && n <= 2 * width * width && (n & (n - 1)) == 0;
}

// Whether it also takes the real rows of twice as many points.
static constexpr bool folds_in_registers(size_t n, size_t width) {
    return is_binary_row(n, width) && 2 * n >= width;
}

// Whether simd/odd_row.h takes them. In double precision, simd/mixed_row.h has the longer ones.
static constexpr bool is_odd_row(size_t n, size_t width, size_t vector_bytes) {
    return n % 2 && n >= 3 && n <= (vector_bytes == 4 * width ? 15 : 3);
}

// The columns of the matrix that simd/short_row.h takes a row of `n` complex points as. 0 if it cannot.
// A group of such rows has at most kShortBatchBytes.
static constexpr size_t short_row_columns(size_t n, size_t width, size_t vector_bytes) {
    constexpr size_t kMostPoints = 32, kPointsInRegisters = 16, kSmallestPiece = 16;
    if (is_binary_row(n, width)) return size_t(1) << log2_of(n) / 2;
    if (is_odd_row(n, width, vector_bytes)) return 1;
    if (n < 4 || n > kLongestShortRow || rough_part(n, 7) > 1) return 0;
    size_t best = 0;
    double least = 0;
    for (size_t pieces = 1; pieces * kSmallestPiece <= vector_bytes; pieces *= 2) {
        const size_t columns = width / (2 * pieces), m = n / columns;
        if (n % columns || m < columns || m > kMostPoints) continue;
        // The loads, shuffles and stores for each vector. The last square may repeat a part of the one
        // before.
        const double repeats = double(round_up(m, columns)) / m;
        const double cost = pieces + (log2_of(columns) + 2 + pieces) * repeats + (m > kPointsInRegisters);
        if (!best || cost < least) best = columns, least = cost;
    }
    return best;
}

// Of the matrix that simd/row.h takes a row as. Only AVX-512 moves part of a vector cheaply.
static constexpr size_t fewest_columns(size_t width, size_t vector_bytes) {
    return vector_bytes == 64 ? width / 2 + 1 : width;
}

// The real numbers of each row that an array has. They need not start or end with an element of the tile.
struct RowPart {
    static constexpr int32_t kHead = -2, kTail = -3;  // the elements that it has a part of
    size_t first, reals;
    const int32_t* rows;  // as in Listing, from the first whole element on; null if not needed
};

// A row whose complex points are taken as `line.n` elements of `columns` lanes. A short one has no line and
// no twiddles.
template <class T>
struct Row {
    size_t points;   // complex ones
    size_t columns;  // the lanes that they fill
    size_t group;    // rows that share the vectors, if they are short; otherwise 0
    Line<T> line;
    bool is_real, is_filter;
    bool is_one_step;             // it is short, and needs no separate fold or product
    bool look_ahead;              // later rows are prefetched
    bool is_long;                 // too long for that, so a filter prefetches its response within the row
    size_t src_reals, dst_reals;  // what a forward call reads and writes of each row, to be prefetched
    RowPart in, out;
    // The twiddles of point k, an element each; a real filter's start with point 1. They are fine[k] if there
    // is no coarse table, and otherwise the product of coarse[k / width] and fine[k % width].
    const T *coarse, *fine;
    Fold<T> fold;
    // For point 0 of a real filter. With L columns: an element of exp(-pi i lane / L), and the L x L roots of
    // unity.
    const T* lone;
};

constexpr size_t kLongestShortColumn = 64;

// Whether simd/short_columns.h takes complex columns of so many points. Only AVX-512 gains on the longer
// ones.
static constexpr bool is_short_column(size_t n, size_t vector_bytes) {
    if (n <= 32) return n >= 2 && rough_part(n, 13) == 1;
    return vector_bytes == 64 && n <= kLongestShortColumn && rough_part(n, 7) == 1;
}

// Such columns, in dense slabs.
struct ShortColumns {
    size_t points;
    size_t task_lanes;  // the columns of a task
    size_t together;  // slabs that are prefetched at once, if they are small and each is a task. Otherwise 0.
};

// An array of a Map. Its rows are contiguous, or else repeat their first number.
template <class T>
struct Rows {
    T* start;
    ptrdiff_t stride;  // in bytes
    bool is_complex, repeats = false, conjugate = false;
    bool is_mask = false;  // it has booleans in the place of real numbers
};

// The usual kind of box; see executor/box.h.
template <class T>
struct Map {
    size_t rows, length;
    size_t count;       // of arrays
    Rows<T> arrays[4];  // the destination, the source and the factors
    T gain_re = 1, gain_im = 0;
    bool square = false, add = false;
    bool conjugate = false;  // the result
};

// The entry points for one instruction set and precision.
template <class T>
struct Simd {
    size_t width;
    // These three run the tasks, or the rows, from `begin` to `end`.
    void (*sweep)(const Sweep<T>&, const Operands<T>&, size_t begin, size_t end, void* scratch);
    void (*rows)(const Row<T>&, const Operands<T>&, size_t begin, size_t end, void* scratch);
    void (*short_columns)(const ShortColumns&, const Operands<T>&, size_t begin, size_t end);
    // Folds the pairs of bins (k, half - k) for the blocks of k from `begin` to `end`.
    void (*fold)(const Fold<T>&, Folding, const T* src, T* dst, const T* response, size_t begin, size_t end);
    // Exchanges the blocks (i, j) and (j, i) of a complex matrix, transposed, for every j >= i. A block has
    // kTransposeBlock rows, which are `stride` real numbers apart.
    void (*transpose)(T* matrix, size_t side, size_t stride, size_t i);
    void (*map)(const Map<T>&);
};

}  // namespace fftgc::kernels
