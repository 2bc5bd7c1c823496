// Runs any core over one length with a stage that only knows contiguous rows. A block of lines is gathered
// into a tile, transformed (and for a filter multiplied and transformed back), and scattered again.
#include <cstring>
#include <utility>

#include "elementwise.h"
#include "pool.h"
#include "stage.h"

namespace fftgc {
namespace {

constexpr size_t kTileBytes = 192 * KiB;  // two tiles and the rows' tables fit the L2 cache
constexpr size_t kLargestTile = 4 * MiB;  // unless one line is longer
constexpr size_t kStrip = 8;              // points moved together, so that both sides use whole cache lines

// Calls move(in_array, in_tile) with the indices of every point of `count` lines, from line `first` on.
// A point of `array` has `item` bytes.
template <class Move>
void for_each_point(const void* array, size_t item, size_t n, size_t inner, size_t first, size_t count,
                    const Move& move) {
    size_t slab = first / inner, column = first % inner;
    for (size_t line = 0; line < count; ++slab, column = 0) {
        const size_t width = std::min(count - line, inner - column), corner = slab * n * inner + column;
        size_t k = 0;
        for (; k + kStrip <= n; k += kStrip) {
            for (size_t j = k + 2 * kStrip; inner > width && j < std::min(n, k + 3 * kStrip); ++j)
                for (size_t byte = 0; byte < width * item + kCacheLine - item; byte += kCacheLine)
                    __builtin_prefetch(static_cast<const char*>(array) + (corner + j * inner) * item + byte,
                                       0, 2);
            for (size_t c = 0; c < width; ++c)
                for (size_t j = k; j < k + kStrip; ++j) move(corner + j * inner + c, (line + c) * n + j);
        }
        for (; k < n; ++k)
            for (size_t c = 0; c < width; ++c) move(corner + k * inner + c, (line + c) * n + k);
        line += width;
    }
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
        const size_t wide = core.inner == 1 ? 1 : std::min(2 * kCacheLine / core.item(), kLargestTile / line);
        const size_t fit = std::max(kTileBytes / line, wide);
        block_ = even_part(lines_, fit);
        if (core.inner > 1 && fit >= kStrip) block_ = std::min(lines_, round_up(block_, kStrip));
        // Lines too long for a tile are taken one by one, by all threads together: scratch stays one line.
        const bool together = line > kLargestTile || lines_ == 1;
        threads_ = together ? 1 : core.threads_for(ceil_div(lines_, block_));
        rows_ = make_rows(core.rows(core.is_real() ? Op::real : Op::complex, block_, core.points(), false,
                                    together ? core.threads : 1));
        tile_bytes_ = whole_lines(block_ * line);
        tiles_ = core.inner == 1 && lines_ % block_ == 0 && !core.ragged ? 1 : 2;
        needs.scratch = tiles_ * tile_bytes_ * threads_;
        needs.include(rows_->needs, threads_);
        needs.scratch += std::exchange(needs.backward_scratch, 0);  // a filter goes both ways
    }

    void commit() override { rows_->commit(); }

    void run(const Call& call) const override {
        parallel(threads_, ceil_div(lines(call), block_), [&](size_t begin, size_t end, int slot) {
            char* scratch = call.scratch + slot * (needs.scratch / threads_);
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
        auto transform = [&](const T* from, T* to, bool direction) {
            rows_->run({from, to, direction, 1.0, nullptr, scratch + tiles_ * tile_bytes_});
        };

        const bool whole_rows = core_.inner == 1 && count == block_;
        if (!whole_rows) gather(src, staged, in, first, count);
        transform(whole_rows ? src + first * in.n * in.reals : staged, result, backward);
        if (!core_.is_filter()) return scatter(result, dst, out, first, count, T(call.scale));
        apply_response(call, result, first, count);
        transform(result, whole_rows ? dst + first * out.n * out.reals : staged, true);
        if (!whole_rows) scatter(staged, dst, out, first, count, 1);
    }

    void gather(const T* src, T* tile, Side side, size_t first, size_t count) const {
        if (side.reals == 1)
            for_each_point(src, sizeof(T), side.n, core_.inner, first, count,
                           [=](size_t a, size_t t) { tile[t] = src[a]; });
        else
            for_each_point(src, 2 * sizeof(T), side.n, core_.inner, first, count, [=](size_t a, size_t t) {
                std::memcpy(tile + 2 * t, src + 2 * a, 2 * sizeof(T));
            });
        // The rows' stage always takes a whole block, and leftover bytes could be slow denormals.
        std::fill(tile + count * side.n * side.reals, tile + block_ * side.n * side.reals, T(0));
    }

    void scatter(T* tile, T* dst, Side side, size_t first, size_t count, T scale) const {
        if (scale != 1) scale_reals(tile, tile, count * side.n * side.reals, scale);
        if (side.reals == 1)
            for_each_point(dst, sizeof(T), side.n, core_.inner, first, count,
                           [=](size_t a, size_t t) { dst[a] = tile[t]; });
        else
            for_each_point(dst, 2 * sizeof(T), side.n, core_.inner, first, count, [=](size_t a, size_t t) {
                std::memcpy(dst + 2 * a, tile + 2 * t, 2 * sizeof(T));
            });
    }

    void apply_response(const Call& call, T* tile, size_t first, size_t count) const {
        const std::vector<size_t>& strides = core_.response;
        for (size_t line = first; line < first + count; ++line, tile += 2 * spectrum_.n) {
            const size_t at = line / core_.inner * strides[0] + line % core_.inner * strides[2];
            const T* by = static_cast<const T*>(call.response) + 2 * at;
            multiply(tile, tile, spectrum_.n, by, strides[1], T(call.scale));
        }
    }

    Core core_;
    size_t lines_;
    Side signal_, spectrum_;
    size_t block_, tile_bytes_, tiles_;
    int threads_;
    StagePtr rows_;
};

}  // namespace

StagePtr make_tiled(const Core& core, const StageMaker& rows) { return make_stage<Tiled>(core, rows); }

}  // namespace fftgc
