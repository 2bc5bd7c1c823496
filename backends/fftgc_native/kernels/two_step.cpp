// A long complex line as a matrix of a x b points, in two sweeps whose tiles stay in cache.
//
// The first transforms the b columns of length a and writes the transposed matrix. That is multiplied by
// twiddles, and the second transforms its a columns, which leaves the bins in order. Out of place the matrix
// in between lies in the result itself, and in place in scratch unless the matrix is made of squares.
//
// If a few adjacent lines divide a vector evenly, an entry of the matrix is a block with one point of each. A
// lone line is the case of blocks of one.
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

size_t first_step(const Core& core, Isa isa, size_t block) {
    const size_t n = core.points();
    if (!block) return best_split(n, 1).first;
    return shared_split(n, width(core, isa) / block, core.threads_for(n),
                        ceil_div(kCacheLine, block * core.item()));
}

Batch batch(const Core& core, size_t n, size_t slabs, size_t lanes, bool to_rows = false) {
    return {Op::complex, {n}, slabs,  lanes, 1, true, core.reach(), core.threads_for(slabs * lanes),
            1,           1,   to_rows};
}

// exp(-2 pi i k j / n), for point k of column j. Where adjacent columns share a vector of `lanes`, it is the
// product of a coarse factor for the first of them and a fine one for the lane, which keeps the tables small.
// A column then takes `block` lanes. Otherwise each column is a slab.
template <class T>
class Twiddles {
public:
    Twiddles(size_t points, size_t columns, size_t lanes, Needs& needs, size_t block = 1)
        : points_(points), columns_(columns), lanes_(lanes), block_(block) {
        coarse_.plan(2 * points * groups(), needs);
        if (lanes > 1) fine_.plan(2 * (points + 1) * lanes, needs);  // with a vector on either side
    }

    void commit() {
        const Roots<T> roots(points_ * columns_);
        T *const coarse = coarse_.allocate(), *const fine = lanes_ > 1 ? fine_.allocate() + lanes_ : nullptr;
        turns = {coarse, 2, 2 * points_, 0, nullptr};
        if (fine) turns = {coarse, 2 * groups(), 0, 2, fine};
        for (size_t k = 0, step = lanes_ / block_; k < points_; ++k) {
            for (size_t j = 0, index = 0; j < columns_; j += step, ++index)
                roots.write(k * j, coarse + k * turns.point + index * (turns.slab + turns.group));
            for (size_t lane = 0; fine && lane < lanes_; ++lane)
                roots.write(k * std::min(lane / block_, columns_ - 1), fine + 2 * lanes_ * k + lane, lanes_);
        }
    }

    Turns<T> turns{};

private:
    size_t groups() const { return ceil_div(columns_ * block_, lanes_); }

    size_t points_, columns_, lanes_, block_;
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
          block_(inner_ == 1 || moves_in_blocks(core, isa) ? inner_ : 0),
          a_(first_step(core, isa, block_)),
          b_(core.points() / a_),
          first_(block_ ? batch(core, a_, 1, b_ * block_, true) : batch(core, a_, b_, strip_), isa),
          second_(strip_ == inner_ ? batch(core, b_, 1, a_ * inner_) : batch(core, b_, a_, strip_), isa),
          twiddles_(block_ ? Twiddles<T>(b_, a_, width_, needs, block_) : Twiddles<T>(a_, b_, 1, needs)) {
        needs.include(first_.needs, 0);
        needs.include(second_.needs, 0);
        matrix_bytes_ = core_.in_place ? whole_lines(a_ * b_ * strip_ * core.item()) : 0;
        needs.scratch = matrix_bytes_ + std::max(first_.needs.scratch, second_.needs.scratch);
    }

    void commit() override {
        twiddles_.commit();
        first_.commit();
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
        if (block_) {  // the lanes are then columns of the matrix, and become its rows
            first.out = {0, 2 * a_, 0};
            first.slabs = 1;
            first.lanes = b_ * block_;
            first.block = block_;
        }
        Upcoming room;
        first.after = block_ ? nullptr : &twiddles_.turns;
        first.upcoming = part_of(call.upcoming, 0, 2, room);
        first_.run(first, tiles);

        Operands<T> second{matrix, dst,   {held, 0, a_ * held}, {point, 0, a_ * point},
                           a_,     lanes, call.backward,        T(call.scale)};
        if (strip_ == inner_) {  // the slabs then join up into one
            second.slabs = 1;
            second.in.slab = second.out.slab = 0;
            second.lanes = a_ * inner_;
        }
        second.before = block_ ? &twiddles_.turns : nullptr;
        second.upcoming = part_of(call.upcoming, 1, 2, room);
        second_.run(second, tiles);
    }

    Core core_;
    size_t width_, inner_, strip_;
    size_t block_;  // 0 if the lines are not moved in blocks
    size_t a_, b_;
    Sweeper<T> first_, second_;
    Twiddles<T> twiddles_;
    size_t matrix_bytes_;
};

// Steps that leave the matrix of a line where it is: one over its columns with the twiddles, and one over its
// rows.
template <class T>
class StepsInPlace : public Stage {
public:
    void commit() override {
        twiddles_.commit();
        columns_.commit();
        rows_.commit();
    }

protected:
    StepsInPlace(const Core& core, Isa isa, size_t a, bool deals)
        : a_(a),
          b_(core.points() / a),
          columns_(batch(core, a_, 1, b_), isa),
          rows_({core.op, {b_}, 1, a_, 1, false, core.bytes(), core.threads_for(a_), deals ? b_ / a_ : 1},
                isa),
          twiddles_(a_, b_, width(core, isa), needs) {
        needs.include(columns_.needs, 0);
        needs.include(rows_.needs, 0);
        needs.scratch = std::max(columns_.needs.scratch, rows_.needs.scratch);
    }

    void run_columns(const Call& call, const void* src, bool backward, const Upcoming* upcoming) const {
        const Layout columns{0, 0, 2 * b_};
        Operands<T> step{
            static_cast<const T*>(src), static_cast<T*>(call.dst), columns, columns, 1, b_, backward, 1};
        (backward ? step.before : step.after) = &twiddles_.turns;
        step.upcoming = upcoming;
        columns_.run(step, call.scratch);
    }

    Operands<T> rows_of(const Call& call, bool backward) const {
        T* const data = static_cast<T*>(call.dst);
        const Layout rows{0, 2 * b_, 0};
        return {data, data, rows, rows, 1, a_, backward, T(call.scale)};
    }

    size_t a_, b_;
    Sweeper<T> columns_, rows_;
    Twiddles<T> twiddles_;
};

// A filter needs no transposition, and so no scratch: after the first step, the rows of the matrix are
// filtered where they lie, and the first step is undone.
template <class T>
class LongFilter final : public StepsInPlace<T> {
public:
    LongFilter(const Core& core, Isa isa)
        : StepsInPlace<T>(core, isa, best_split(core.points(), width(core, isa)).first, false),
          response_step_(2 * core.response[1]) {}

    void run(const Call& call) const override {
        Upcoming room;
        this->run_columns(call, call.src, false, part_of(call.upcoming, 0, 3, room));
        Operands<T> filter = this->rows_of(call, false);
        filter.response = static_cast<const T*>(call.response);
        filter.response_lane = response_step_;  // bin k of row j is bin j + a k of the whole line
        filter.response_bin = this->a_ * response_step_;
        filter.upcoming = part_of(call.upcoming, 1, 3, room);
        this->rows_.run(filter, call.scratch);
        this->run_columns(call, call.dst, true, part_of(call.upcoming, 2, 3, room));
    }

private:
    size_t response_step_;
};

// In place without scratch, for b a multiple of a. The second step deals the bins of each row out to b / a
// runs. Transposing that many squares then sorts them.
template <class T>
class SquareSteps final : public StepsInPlace<T> {
public:
    SquareSteps(const Core& core, Isa isa)
        : StepsInPlace<T>(core, isa, square_side(core.points()), true),
          simd_(simd<T>(isa)),
          threads_(core.threads_for(this->a_)) {}

    // Backward, the same steps are undone in reverse order.
    void run(const Call& call) const override {
        T* const data = static_cast<T*>(call.dst);
        call.backward ? transpose(data) : this->run_columns(call, data, false, nullptr);
        this->rows_.run(this->rows_of(call, call.backward), call.scratch);
        call.backward ? this->run_columns(call, data, true, nullptr) : transpose(data);
    }

private:
    void transpose(T* data) const {
        // Bands get shorter towards the bottom, so each task takes one from either end.
        const size_t a = this->a_, b = this->b_, bands = ceil_div(a, kTransposeBlock),
                     pairs = ceil_div(bands, 2);
        parallel(threads_, b / a * pairs, [&](size_t begin, size_t end, int) {
            for (size_t task = begin; task < end; ++task) {
                T* square = data + 2 * a * (task / pairs);
                const size_t upper = task % pairs, lower = bands - 1 - upper;
                simd_.transpose(square, a, 2 * b, upper);
                if (lower != upper) simd_.transpose(square, a, 2 * b, lower);
            }
        });
    }

    const Simd<T>& simd_;
    int threads_;
};

}  // namespace

StagePtr make_long_filter(const Core& core, Isa isa) { return make_stage<LongFilter>(core, isa); }

bool moves_in_blocks(const Core& core, Isa isa) {
    constexpr size_t kLongestAwkwardStep = 4096;  // a larger prime factor would leave one huge task
    const size_t n = core.points(), lanes = width(core, isa);
    if (core.inner == 1 || core.inner == lanes || lanes % core.inner) return false;
    const size_t first = best_split(n, lanes / core.inner).first;
    return first && (core.is_smooth() || tile_length(n / first) <= kLongestAwkwardStep);
}

StagePtr make_two_step(const Core& core, Isa isa) { return make_stage<TwoStep>(core, isa); }

StagePtr make_square_steps(const Core& core, Isa isa) { return make_stage<SquareSteps>(core, isa); }

}  // namespace fftgc::kernels
