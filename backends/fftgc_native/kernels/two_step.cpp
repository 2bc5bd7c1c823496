// A long complex line as a matrix of a x b points, in two sweeps whose tiles stay in cache.
//
// The first transforms the b columns of length a, multiplies by twiddles and writes the transposed matrix.
// The second transforms the a columns of that, which leaves the bins in order. Out of place the matrix in
// between lies in the result itself, and in place in scratch unless the matrix is made of squares.
#include "../executor/pool.h"
#include "factor.h"
#include "sweeper.h"

namespace fftgc::kernels {
namespace {

// In place, a slab is taken in strips of columns so that scratch stays bounded.
size_t strip_width(const Core& core, Isa isa) {
    constexpr size_t kStripBytes = 32 * MiB;
    if (!core.in_place) return core.inner;
    const size_t lanes = width(core, isa), fit = kStripBytes / (core.points() * core.item() * lanes);
    return std::min(core.inner, lanes * even_part(ceil_div(core.inner, lanes), fit));
}

// The row after this one, if it comes from far away and both fit the L2 cache. Prefetched in order, it
// arrives much faster than when a sweep asks for it column by column.
template <class T>
const T* upcoming(const Core& core, const Call& call, const void* row) {
    const bool fits = core.inner == 1 && core.bytes() <= 512 * KiB;
    const bool far = core.bytes() * core.siblings > 1 * MiB;
    return call.followed && fits && far ? static_cast<const T*>(row) + 2 * core.points() : nullptr;
}

Batch batch(const Core& core, size_t n, size_t slabs, size_t lanes) {
    return {Op::complex, n, slabs, lanes, 1, true, core.bytes(), core.threads_for(slabs * lanes)};
}

// exp(-2 pi i k column / (a b)). Where `lanes` adjacent columns share a vector, it is the product of a
// coarse factor for the first of them and a fine one for the lane, which keeps the tables small.
template <class T>
class Twiddles {
public:
    Twiddles(size_t a, size_t b, size_t lanes, Needs& needs) : a_(a), b_(b), lanes_(lanes) {
        coarse_.plan(2 * a * ceil_div(b, lanes), needs);
        if (lanes > 1) fine_.plan(2 * a * lanes, needs);
    }

    void commit(Sweeper<T>& first_step) {
        const Roots<T> roots(a_ * b_);
        T* next = coarse_.allocate();
        for (size_t column = 0; column < b_; column += lanes_)
            for (size_t k = 0; k < a_; ++k, next += 2) roots.write(k * column, next);
        if (T* fine = fine_.allocate())
            for (size_t k = 0; k < a_; ++k)
                for (size_t lane = 0; lane < lanes_; ++lane)
                    roots.write(k * std::min(lane, b_ - 1), fine + 2 * lanes_ * k + lane, lanes_);
        first_step.commit(coarse_.data(), fine_.data());
    }

private:
    size_t a_, b_, lanes_;
    Table<T> coarse_, fine_;
};

template <class T>
class TwoStep final : public Stage {
public:
    TwoStep(const Core& core, Isa isa)
        : core_(core),
          width_(width(core, isa)),
          inner_(core.inner),
          strip_(strip_width(core, isa)),
          a_(first_step(core.points(), inner_ == 1 ? width_ : 1)),
          b_(core.points() / a_),
          first_(inner_ == 1 ? batch(core, a_, 1, b_) : batch(core, a_, b_, strip_), isa),
          second_(strip_ == inner_ ? batch(core, b_, 1, a_ * inner_) : batch(core, b_, a_, strip_), isa),
          twiddles_(a_, b_, inner_ == 1 ? width_ : 1, needs) {
        needs.include(first_.needs, 0);
        needs.include(second_.needs, 0);
        matrix_bytes_ = core_.in_place ? whole_lines(a_ * b_ * strip_ * core.item()) : 0;
        needs.scratch = matrix_bytes_ + std::max(first_.needs.scratch, second_.needs.scratch);
    }

    void commit() override {
        twiddles_.commit(first_);
        second_.commit();
    }

    void run(const Call& call) const override {
        for (size_t column = 0; column < inner_; column += strip_) run_strip(call, column);
    }

private:
    void run_strip(const Call& call, size_t column) const {
        const size_t lanes = std::min(strip_, inner_ - column), point = 2 * inner_, held = 2 * strip_;
        T* dst = static_cast<T*>(call.dst) + 2 * column;
        T* matrix = core_.in_place ? reinterpret_cast<T*>(call.scratch) : dst;
        const T* src = static_cast<const T*>(call.src) + 2 * column;
        char* tiles = call.scratch + matrix_bytes_;

        Operands<T> first{src, matrix, {point, 0, b_ * point}, {a_ * held, 0, held},
                          b_,  lanes,  call.backward,          1};
        if (inner_ == 1) {  // the lanes are then columns of the matrix, and become its rows
            first.out = {0, 2 * a_, 0};
            first.slabs = 1;
            first.lanes = b_;
        }
        first.upcoming = upcoming<T>(core_, call, src);
        first_.run(first, tiles);

        Operands<T> second{matrix, dst,   {held, 0, a_ * held}, {point, 0, a_ * point},
                           a_,     lanes, call.backward,        T(call.scale)};
        if (strip_ == inner_) {  // the slabs then join up into one
            second.slabs = 1;
            second.lanes = a_ * inner_;
        }
        second.upcoming = upcoming<T>(core_, call, dst);
        second_.run(second, tiles);
    }

    Core core_;
    size_t width_, inner_, strip_, a_, b_;
    Sweeper<T> first_, second_;
    Twiddles<T> twiddles_;
    size_t matrix_bytes_;
};

// A filter needs no transposition, and so no scratch: after the first step, the rows of the matrix are
// filtered where they lie, and the first step is undone.
template <class T>
class LongFilter final : public Stage {
public:
    LongFilter(const Core& core, Isa isa)
        : core_(core),
          a_(first_step(core.points(), width(core, isa))),
          b_(core.points() / a_),
          response_step_(2 * core.response[1]),
          columns_(batch(core, a_, 1, b_), isa),
          rows_({Op::filter, b_, 1, a_, 1, false, core.bytes(), core.threads_for(a_)}, isa),
          twiddles_(a_, b_, width(core, isa), needs) {
        needs.include(columns_.needs, 0);
        needs.include(rows_.needs, 0);
        needs.scratch = std::max(columns_.needs.scratch, rows_.needs.scratch);
    }

    void commit() override {
        twiddles_.commit(columns_);
        rows_.commit();
    }

    void run(const Call& call) const override {
        T* dst = static_cast<T*>(call.dst);
        const Layout columns{0, 0, 2 * b_}, rows{0, 2 * b_, 0};
        Operands<T> first{static_cast<const T*>(call.src), dst, columns, columns, 1, b_, false, 1};
        columns_.run(first, call.scratch);
        Operands<T> filter{dst, dst, rows, rows, 1, a_, false, T(call.scale)};
        filter.response = static_cast<const T*>(call.response);
        filter.response_lane = response_step_;  // bin k of row j is bin j + a k of the whole line
        filter.response_bin = a_ * response_step_;
        filter.upcoming = upcoming<T>(core_, call, call.src);
        rows_.run(filter, call.scratch);
        Operands<T> last{dst, dst, columns, columns, 1, b_, true, 1};
        last.twiddle_first = true;
        last.upcoming = upcoming<T>(core_, call, dst);
        columns_.run(last, call.scratch);
    }

private:
    Core core_;
    size_t a_, b_, response_step_;
    Sweeper<T> columns_, rows_;
    Twiddles<T> twiddles_;
};

// In place without scratch, for b a multiple of a. Both steps leave the matrix where it is, the second
// dealing the bins of each row out to b / a runs. Transposing that many squares then sorts them.
template <class T>
class SquareSteps final : public Stage {
public:
    SquareSteps(const Core& core, Isa isa)
        : simd_(simd<T>(isa)),
          a_(square_side(core.points())),
          b_(core.points() / a_),
          threads_(core.threads_for(a_)),
          columns_(batch(core, a_, 1, b_), isa),
          rows_({Op::complex, b_, 1, a_, 1, false, core.bytes(), threads_, b_ / a_}, isa),
          twiddles_(a_, b_, simd_.width, needs) {
        needs.include(columns_.needs, 0);
        needs.include(rows_.needs, 0);
        needs.scratch = std::max(columns_.needs.scratch, rows_.needs.scratch);
    }

    void commit() override {
        twiddles_.commit(columns_);
        rows_.commit();
    }

    // Backward, the same steps are undone in reverse order.
    void run(const Call& call) const override {
        T* data = static_cast<T*>(call.dst);
        const Layout columns{0, 0, 2 * b_}, rows{0, 2 * b_, 0};
        Operands<T> first{data, data, columns, columns, 1, b_, call.backward, 1};
        first.twiddle_first = call.backward;
        call.backward ? transpose(data) : columns_.run(first, call.scratch);
        rows_.run({data, data, rows, rows, 1, a_, call.backward, T(call.scale)}, call.scratch);
        call.backward ? columns_.run(first, call.scratch) : transpose(data);
    }

private:
    void transpose(T* data) const {
        // Bands get shorter towards the bottom, so each task takes one from either end.
        const size_t bands = ceil_div(a_, kTransposeBlock), pairs = ceil_div(bands, 2);
        parallel(threads_, b_ / a_ * pairs, [&](size_t begin, size_t end, int) {
            for (size_t task = begin; task < end; ++task) {
                T* square = data + 2 * a_ * (task / pairs);
                const size_t upper = task % pairs, lower = bands - 1 - upper;
                simd_.transpose(square, a_, 2 * b_, upper);
                if (lower != upper) simd_.transpose(square, a_, 2 * b_, lower);
            }
        });
    }

    const Simd<T>& simd_;
    size_t a_, b_;
    int threads_;
    Sweeper<T> columns_, rows_;
    Twiddles<T> twiddles_;
};

}  // namespace

StagePtr make_long_filter(const Core& core, Isa isa) { return make_stage<LongFilter>(core, isa); }

StagePtr make_two_step(const Core& core, Isa isa) { return make_stage<TwoStep>(core, isa); }

StagePtr make_square_steps(const Core& core, Isa isa) { return make_stage<SquareSteps>(core, isa); }

}  // namespace fftgc::kernels
