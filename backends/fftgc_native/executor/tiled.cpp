// Runs any core over one length with a stage that only knows contiguous rows. A block of lines is gathered
// into a tile, transformed (and for a filter multiplied and transformed back), and scattered again.
#include <cstring>
#include <type_traits>

#include "elementwise.h"
#include "pool.h"
#include "stage.h"

namespace fftgc {
namespace {

constexpr size_t kTileBytes = 192 * KiB;  // two tiles and the rows' tables fit the L2 cache
constexpr size_t kLargestTile = 4 * MiB;  // unless one line is longer
constexpr size_t kStrip = 8;              // points moved together, so that both sides use whole cache lines
constexpr size_t kBytesAhead = 2 * KiB;   // of the prefetches, where a block is contiguous

// The points from `begin` to `end` of `count` lines, from line `first` on.
struct Block {
    size_t first, count, begin, end;
};

// Calls move(in_array, in_tile) with the indices of every point of a block. One of `array` has `item` bytes.
template <class Move>
void for_each_point(const void* array, size_t item, size_t n, size_t inner, Block block, const Move& move) {
    const auto [first, count, begin, end] = block;
    auto prefetch = [&](size_t index, size_t bytes) {
        for (size_t byte = 0; byte < bytes; byte += kCacheLine)
            __builtin_prefetch(static_cast<const char*>(array) + index * item + byte, 0, 2);
    };
    size_t slab = first / inner, column = first % inner;
    for (size_t line = 0; line < count; ++slab, column = 0) {
        const size_t width = std::min(count - line, inner - column), corner = slab * n * inner + column;
        size_t k = begin;
        for (; k + kStrip <= end; k += kStrip) {
            if (inner > width) {
                for (size_t j = k + 2 * kStrip; j < std::min(end, k + 3 * kStrip); ++j)
                    prefetch(corner + j * inner, width * item + kCacheLine - item);
            } else {
                prefetch(corner + k * inner + kBytesAhead / item, kStrip * inner * item);
            }
            for (size_t c = 0; c < width; ++c)
                for (size_t j = k; j < k + kStrip; ++j) move(corner + j * inner + c, (line + c) * n + j);
        }
        for (; k < end; ++k)
            for (size_t c = 0; c < width; ++c) move(corner + k * inner + c, (line + c) * n + k);
        line += width;
    }
}

// Enough columns to use whole cache lines of the array, or else whole slabs, so that each is read only once.
size_t lines_in_block(const Core& core) {
    const size_t line = core.bins() * core.item(), lines = core.outer * core.inner,
                 cached = kTileBytes / line;
    if (core.inner == 1) return even_part(lines, cached);
    const size_t wide = std::min(2 * kCacheLine / core.item(), kLargestTile / line),
                 fit = std::max(cached, wide);
    // Rows of other lengths take a lane each, so more of them must come together.
    if (core.inner <= wide)
        return core.inner * even_part(core.outer, (core.has_easy_length() ? cached : fit) / core.inner);
    const size_t even = even_part(lines, fit);
    return fit >= kStrip ? std::min(lines, round_up(even, kStrip)) : even;
}

template <class T>
class Tiled final : public Stage {
public:
    Tiled(const Core& core, const StageMaker& make_rows)
        : core_(core),
          lines_(core.outer * core.inner),
          signal_{core.points(), size_t(core.is_real() ? 1 : 2)},
          spectrum_{core.bins(), 2} {
        const size_t line = core.bins() * core.item();
        block_ = lines_in_block(core);
        // All threads work on one block if there are too few. Lines too long for a tile are likewise taken
        // one by one, so that scratch stays one line.
        const bool is_long = line > kLargestTile;
        const bool together = is_long || core.busy(ceil_div(lines_, block_)) <= 0.5;
        if (together && !is_long) block_ = lines_;
        threads_ = together ? 1 : core.threads_for(ceil_div(lines_, block_));
        const bool in_place = core.inner > 1 && !core.is_real();
        const Core rows = core.rows(core.is_real() ? Op::real : Op::complex, block_, core.points(), in_place,
                                    together ? core.threads : 1);
        team_ = rows.threads_for(core.points());
        rows_ = make_rows(rows);
        tile_bytes_ = whole_lines(block_ * line);
        tiles_ = in_place || (core.inner == 1 && lines_ % block_ == 0 && !core.ragged) ? 1 : 2;
        needs.include(rows_->needs, threads_);
        needs.backward_scratch = 0;  // every call gets it, since a filter goes both ways
        needs.scratch = scratch_of_threads(threads_, tiles_ * tile_bytes_ + rows_->needs.scratch_for(true));
    }

    void commit() override { rows_->commit(); }

    void run(const Call& call) const override {
        parallel(threads_, ceil_div(lines(call), block_), [&](size_t begin, size_t end, int slot) {
            char* scratch = own_scratch(call.scratch, needs.scratch, threads_, slot);
            for (size_t task = begin; task < end; ++task) run_block(call, task * block_, scratch);
        });
    }

private:
    struct Side {
        size_t n, reals;  // points in a line, and real numbers in a point
    };

    size_t lines(const Call& call) const { return call.outer_or(core_.outer) * core_.inner; }

    void run_block(const Call& call, size_t first, char* scratch) const {
        const size_t count = std::min(block_, lines(call) - first);
        const bool backward = call.backward && !core_.is_filter();
        const Side in = backward ? spectrum_ : signal_;
        const Side out = backward || core_.is_filter() ? signal_ : spectrum_;
        const T* src = static_cast<const T*>(call.src);
        T* dst = static_cast<T*>(call.dst);
        T* result = reinterpret_cast<T*>(scratch);
        T* staged = reinterpret_cast<T*>(scratch + (tiles_ - 1) * tile_bytes_);
        auto transform = [&](const T* from, T* to, bool direction, double scale) {
            rows_->run({from, to, direction, scale, nullptr, scratch + tiles_ * tile_bytes_});
        };

        const bool whole_rows = core_.inner == 1 && count == block_;
        if (!whole_rows) gather(src, staged, in, first, count);
        transform(whole_rows ? src + first * in.n * in.reals : staged, result, backward, call.scale);
        if (!core_.is_filter()) return scatter(result, dst, out, first, count);
        apply_response(call, result, first, count);
        transform(result, whole_rows ? dst + first * out.n * out.reals : staged, true, 1);
        if (!whole_rows) scatter(staged, dst, out, first, count);
    }

    // Covers the `n` points of some lines with calls of body(block).
    template <class Body>
    void in_parts(size_t first, size_t count, size_t n, const Body& body) const {
        constexpr size_t kPart = 8 * kStrip;
        parallel(team_, ceil_div(n, kPart), [&](size_t begin, size_t end, int) {
            body(Block{first, count, begin * kPart, std::min(n, end * kPart)});
        });
    }

    // Calls copy(in_array, in_tile, bytes) for every point, with indices in real numbers.
    template <class Copy>
    void move(const T* array, Side side, size_t first, size_t count, const Copy& copy) const {
        auto with = [&](auto reals) {
            in_parts(first, count, side.n, [&](Block block) {
                for_each_point(array, reals * sizeof(T), side.n, core_.inner, block,
                               [=](size_t a, size_t t) { copy(reals * a, reals * t, reals * sizeof(T)); });
            });
        };
        side.reals == 1 ? with(std::integral_constant<size_t, 1>())
                        : with(std::integral_constant<size_t, 2>());
    }

    void gather(const T* src, T* tile, Side side, size_t first, size_t count) const {
        move(src, side, first, count,
             [=](size_t a, size_t t, size_t bytes) { std::memcpy(tile + t, src + a, bytes); });
        // The rows' stage always takes a whole block, and leftover bytes could be slow denormals.
        std::fill(tile + count * side.n * side.reals, tile + block_ * side.n * side.reals, T(0));
    }

    void scatter(const T* tile, T* dst, Side side, size_t first, size_t count) const {
        move(dst, side, first, count,
             [=](size_t a, size_t t, size_t bytes) { std::memcpy(dst + a, tile + t, bytes); });
    }

    void apply_response(const Call& call, T* tile, size_t first, size_t count) const {
        const std::vector<size_t>& strides = core_.response;
        in_parts(first, count, spectrum_.n, [&](Block block) {
            for (size_t line = first; line < first + count; ++line) {
                const size_t at = line / core_.inner * strides[0] + line % core_.inner * strides[2];
                const T* by = static_cast<const T*>(call.response) + 2 * (at + block.begin * strides[1]);
                T* const bins = tile + 2 * ((line - first) * spectrum_.n + block.begin);
                multiply(bins, bins, block.end - block.begin, by, strides[1], T(1));
            }
        });
    }

    Core core_;
    size_t lines_;
    Side signal_, spectrum_;
    size_t block_, tile_bytes_, tiles_;
    int threads_, team_;  // the former take a block each, and the latter share one
    StagePtr rows_;
};

}  // namespace

StagePtr make_tiled(const Core& core, const StageMaker& rows) { return make_stage<Tiled>(core, rows); }

}  // namespace fftgc
