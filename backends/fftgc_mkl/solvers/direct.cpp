// oneMKL on the data where it lies, a block of rows or of columns at a time.
#include "dfti.h"
#include "executor/elementwise.h"
#include "executor/pool.h"
#include "solvers.h"

namespace fftgc {
namespace {

constexpr size_t kBlockBytes = 128 * KiB;  // still in the L2 cache when it is scaled
constexpr size_t kLongRow = 16 * KiB;      // one call a row costs nothing from here on
constexpr size_t kThreadedRow = 1 * MiB;   // oneMKL's own threads pay from here on
constexpr size_t kRaggedBlock = 16;        // rows. What a ragged call leaves over is taken row by row.

// On Intel processors, oneMKL's threads call a null pointer on one complex line of some lengths,
// such as 847847 or 3^15. Powers of two, real lines and several axes are not affected.
bool is_safe_to_thread(const Core& core) {
    return core.is_real() || core.lengths.size() > 1 || rough_part(core.points(), 2) == 1;
}

// On Intel processors, oneMKL keeps a square matrix for each prime factor of a middling size.
constexpr size_t kLargestMatrix = 149;

size_t matrix_entries(size_t n) {
    size_t entries = 0;
    for (size_t p = 2; p <= kLargestMatrix; ++p)
        for (; n % p == 0; n /= p) entries += p * p;
    return entries;
}

// oneMKL has no workspace query, so these are envelopes of measurements.
Needs vendor_needs(const dfti::Layout& layout) {
    const size_t item = layout.is_double ? 16 : 8;
    Needs needs;
    needs.held = 64 * KiB;
    for (size_t axis = 0; axis < layout.lengths.size(); ++axis) {
        const size_t n = layout.lengths[axis], rough = rough_part(n, 13);
        const size_t padded = power_of_two_from(2 * n - 1);
        const bool strided = layout.stride > 1 || axis + 1 < layout.lengths.size();
        needs.least += std::max(n / 64, rough) * item;
        needs.held += ((rough == 1 ? 2 * n : 3 * padded) + matrix_entries(n)) * item;
        needs.transient += (rough == 1 ? n : 2 * padded) * item + (strided ? 512 * n : 0);
    }
    needs.least *= dfti::handles_for(layout);
    needs.held *= dfti::handles_for(layout);
    if (layout.lengths.size() > 1) {
        size_t slice = item;
        for (size_t axis = 1; axis < layout.lengths.size(); ++axis) slice *= layout.lengths[axis];
        needs.transient += 4 * slice;
    }
    needs.transient += layout.threads > 1 ? layout.threads * MiB : 16 * KiB;
    needs.transient *= layout.lengths.size() > 1 ? layout.threads : 1;
    return needs;
}

template <class T>
class InBlocks final : public Stage {
public:
    explicit InBlocks(const Core& core)
        : columns_(core.inner > 1),
          points_(core.points()),
          bins_(core.bins()),
          lines_(columns_ ? core.inner : core.outer),
          slabs_(columns_ ? core.outer : 1) {
        const size_t line = bins_ * core.item();
        const size_t fit = line >= kLongRow ? 1 : kBlockBytes / line;
        block_ = even_part(lines_, columns_ ? round_up(fit, 16) : fit);
        const bool ragged = core.ragged && !columns_;
        if (ragged) block_ = lines_ > kRaggedBlock ? std::min(block_, kRaggedBlock) : 1;
        rest_ = ragged ? block_ > 1 : lines_ % block_;
        blocks_ = ceil_div(lines_, block_);
        threads_ = core.threads_for(slabs_ * blocks_);
        const bool alone = slabs_ * blocks_ == 1 && line >= kThreadedRow;
        layout_ = {core.lengths,
                   block_,
                   core.inner,
                   core.is_real(),
                   core.is_double,
                   core.in_place,
                   alone && is_safe_to_thread(core) ? core.threads_for(line) : 1};
        const Needs one = vendor_needs(layout_);
        needs.include(one, threads_);
        if (rest_) needs.include(one, 0);
    }

    void commit() override {
        full_.commit(layout_);
        if (!rest_) return;
        dfti::Layout rest = layout_;
        rest.count = rest_;
        last_.commit(rest);
    }

    void run(const Call& call) const override {
        if (call.outer && !columns_) return run_ragged(call);
        parallel(threads_, call.outer_or(slabs_) * blocks_, [&](size_t begin, size_t end, int) {
            size_t slab = begin ? begin / blocks_ : 0, first = (begin - slab * blocks_) * block_;
            for (size_t task = begin; task < end; ++task) {
                const size_t count = std::min(block_, lines_ - first);
                const dfti::Descriptor& descriptor = count == block_ ? full_ : last_;
                if (columns_)
                    run_columns(call, descriptor, slab * points_ * lines_ + first, count);
                else
                    run_rows(call, descriptor, first, count);
                first += count;
                if (first == lines_) first = 0, ++slab;
            }
        });
    }

private:
    void run_ragged(const Call& call) const {
        size_t first = 0;
        for (; first + block_ <= call.outer; first += block_) run_rows(call, full_, first, block_);
        for (; first < call.outer; ++first) run_rows(call, last_, first, 1);
    }

    void run_rows(const Call& call, const dfti::Descriptor& descriptor, size_t first, size_t count) const {
        const size_t signal = layout_.is_real ? points_ : 2 * points_, spectrum = 2 * bins_;
        const size_t in = call.backward ? spectrum : signal, out = call.backward ? signal : spectrum;
        T* dst = static_cast<T*>(call.dst) + first * out;
        descriptor.compute(static_cast<const T*>(call.src) + first * in, dst, call.backward);
        if (call.scale != 1) scale_reals(dst, dst, count * out, T(call.scale));
    }

    void run_columns(const Call& call, const dfti::Descriptor& descriptor, size_t first, size_t count) const {
        T* dst = static_cast<T*>(call.dst) + 2 * first;
        descriptor.compute(static_cast<const T*>(call.src) + 2 * first, dst, call.backward);
        if (call.scale == 1) return;
        if (count == lines_) return scale_reals(dst, dst, 2 * count * points_, T(call.scale));
        for (size_t k = 0; k < points_; ++k, dst += 2 * lines_)
            scale_reals(dst, dst, 2 * count, T(call.scale));
    }

    bool columns_;
    size_t points_, bins_;
    size_t lines_, slabs_;   // each slab has that many lines,
    size_t block_, blocks_;  // which are cut into blocks
    size_t rest_;            // lines that `last_` takes
    int threads_;
    dfti::Layout layout_;
    dfti::Descriptor full_, last_;
};

}  // namespace

StagePtr make_dfti(const Core& core) { return make_stage<InBlocks>(core); }

}  // namespace fftgc
