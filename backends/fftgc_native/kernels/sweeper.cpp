#include "sweeper.h"

#include "../executor/pool.h"
#include "kernels.h"
#include "panels.h"

namespace fftgc::kernels {
namespace {

Kind kind_of(Op op) {
    return op == Op::cosine                        ? Kind::cosine
           : op == Op::sine                        ? Kind::sine
           : op == Op::complex || op == Op::filter ? Kind::complex
                                                   : Kind::real;
}

std::vector<size_t> complex_lengths(Op op, std::vector<size_t> lengths) {
    if (kind_of(op) != Kind::complex && lengths[0] % 2 == 0) lengths[0] /= 2;
    return lengths;
}

}  // namespace

size_t tile_bytes(const Core& core, Isa isa) {
    size_t points = 1, spare = 0;
    for (size_t length : complex_lengths(core.op, core.lengths))
        points *= length, spare = std::max(spare, tile_length(length) - length);
    return (points + spare) * 2 * vector_bytes(isa);
}

template <class T>
Sweeper<T>::Sweeper(const Batch& batch, Isa isa)
    : simd_(simd<T>(isa)), tables_(complex_lengths(batch.op, batch.lengths), isa, needs), deal_(batch.deal) {
    const Line<T>& line = tables_.line;
    const Kind kind = sweep_.kind = kind_of(batch.op);
    const size_t n = sweep_.n = kind == Kind::complex ? line.n : batch.lengths[0];
    sweep_.is_filter = is_filter(batch.op);
    sweep_.depth = batch.depth;
    sweep_.edge = T(batch.edge);

    const size_t element = 2 * vector_bytes(isa), groups = ceil_div(batch.lanes, simd_.width);
    const size_t group_bytes = batch.depth * (line.n + (n != line.n)) * element;  // with the Nyquist bin
    const size_t group_run = kind == Kind::complex ? element : element / 2;
    const Panel panel = choose_panel(batch,
                                     {groups, line.n, group_bytes, group_run,
                                      batch.lanes * group_run / simd_.width, kind == Kind::complex},
                                     isa);
    sweep_.panel = panel.groups, sweep_.prefetches = panel.prefetches, sweep_.look_ahead = panel.looks_ahead;
    slots_width_ = batch.has_columns && !batch.to_rows ? 1 : sweep_.panel * batch.depth;
    threads_ = int(std::min<size_t>(batch.threads, tasks(batch.slabs, batch.lanes)));
    needs.scratch = scratch_of_threads(threads_, sweep_.panel * group_bytes + line.spare * element);
    sweep_.is_shared = threads_ > 1;
    // Stores to many rows in turn wait for each line that is only in the L2 cache. Measured with AVX-512
    // alone.
    sweep_.claims_own = isa == Isa::avx512 && !batch.has_columns && sweep_.panel * group_bytes <= 16 * KiB;
    // A shift adds a group of lanes to each slab.
    const bool shares_slabs = batch.slabs < size_t(threads_) && groups > 1;
    // It also decides whether a column gets masks. GCC rounds a last radix of 3 differently with those.
    sweep_.may_shift = (shares_slabs || groups >= 8) && line.last_axis != 3;
    // Columns gain by streaming sooner, since each of their short runs would be read before it is written.
    const bool has_short_runs = batch.has_columns && !batch.to_rows;
    sweep_.stream = repays_streaming(batch.bytes, (has_short_runs ? 1 : 2) * kInMemory, batch.threads);

    if (line.n != n) fold_.plan(2 * (line.n / 2 + 1), needs);
    if (kind == Kind::cosine || kind == Kind::sine) cosine_.plan(2 * (n / 2 + 1), needs);
    signal_slots_.plan(batch.depth * n * (kind == Kind::complex ? 2 : 1), needs);
    spectrum_slots_.plan(batch.depth * (kind == Kind::complex ? 2 * n : n + 2), needs);
    const bool is_listed = !batch.src.empty() || !batch.dst.empty();
    const bool is_usual = line.n != n && kind != Kind::sine && !sweep_.is_filter && deal_ == 1 && !is_listed;
    const bool is_unrolled = line.count && line.levels[0].radix <= kLargestUnrolledRadix;
    // simd/real_columns.h neither streams nor prefetches along the columns. On a Xeon, it is faster all the
    // same while much of the array stays in the L2 cache.
    const bool is_mostly_cached = is_xeon(isa) && batch.threads == 1 && batch.bytes < l2_bytes() * 3 / 2;
    const bool is_near = !sweep_.stream && (sweep_.prefetches == sweep_.look_ahead || is_mostly_cached);
    if (is_usual && has_short_runs && is_unrolled && is_near) signal_rows_.plan(n, needs);
    // With AVX-512, simd/listed_columns.h also saves a plain filter a pass. Without its masks, a partial
    // group takes other code, so the groups must not depend on an address.
    const bool has_masks = isa == Isa::avx512;
    if (is_listed || (sweep_.is_filter && has_masks)) plan_listings(batch);
    if (is_listed && kind == Kind::complex && !has_masks) sweep_.may_shift = false;
}

template <class T>
void Sweeper<T>::plan_listings(const Batch& batch) {
    const Kind kind = sweep_.kind;
    const bool has_complex_columns = kind == Kind::complex && batch.has_columns;
    is_reversed_ = batch.backward && !has_complex_columns;  // those run forward either way
    auto plan = [&](ListingTables& tables, const Runs& runs, bool is_spectrum, bool has_rows) {
        const size_t reals = has_real_points(kind, is_spectrum) ? 1 : 2;
        tables.plan(runs, points_of(sweep_, is_spectrum), batch.depth * reals,
                    has_rows && has_complex_columns, needs);
    };
    plan(src_, batch.src, is_reversed_, !batch.src.empty());
    plan(dst_, batch.dst, !is_reversed_ && !sweep_.is_filter, sweep_.is_filter || !batch.dst.empty());
}

template <class T>
void Sweeper<T>::commit() {
    tables_.commit();
    sweep_.line = tables_.line;
    commit_slots();
    sweep_.src = src_.commit(is_reversed_ ? sweep_.spectrum_slots : sweep_.signal_slots);
    sweep_.dst = dst_.commit(is_reversed_ || sweep_.is_filter ? sweep_.signal_slots : sweep_.spectrum_slots);
    T *const fold = fold_.allocate(), *const cosine = cosine_.allocate();
    if (!fold && !cosine) return;
    const Roots<T> roots(4 * sweep_.n);
    for (size_t k = 0; fold && 2 * k <= sweep_.line.n; ++k) roots.write(4 * k + sweep_.n, fold + 2 * k);
    for (size_t k = 0; cosine && 2 * k <= sweep_.n; ++k) roots.write(k, cosine + 2 * k);
    sweep_.fold = fold;
    sweep_.cosine = cosine;
}

template <class T>
void Sweeper<T>::commit_slots() {
    const size_t n = sweep_.n;
    const Kind kind = sweep_.kind;
    const uint32_t* const place = sweep_.line.place;
    uint32_t *signal = signal_slots_.allocate(), *spectrum = spectrum_slots_.allocate();
    sweep_.signal_slots = signal;
    sweep_.spectrum_slots = spectrum;
    // A number of each interleaved line: `parts` of them, from part `first` of a point of the tile on.
    auto add = [&](uint32_t*& next, size_t point, size_t first, size_t parts) {
        for (size_t line = 0; line < sweep_.depth; ++line)
            for (size_t part = first; part < first + parts; ++part)
                *next++ = uint32_t(2 * (point * slots_width_ + line) + part);
    };
    const bool packed = sweep_.line.n != n, is_cosine = kind == Kind::cosine || kind == Kind::sine;
    for (size_t j = 0; j < n; ++j) {
        const size_t m = !is_cosine ? j : j % 2 ? n - 1 - j / 2 : j / 2;
        packed ? add(signal, m / 2, m % 2, 1) : add(signal, m, 0, kind == Kind::complex ? 2 : 1);
    }
    uint32_t* const rows = signal_rows_.allocate();
    for (size_t j = 0; rows && j < n; ++j) rows[sweep_.signal_slots[j]] = uint32_t(j);
    sweep_.signal_rows = rows;
    for (size_t j = 0; is_cosine && j < n; ++j) {
        const size_t k = kind == Kind::sine ? n - 1 - j : j;
        add(spectrum, place[std::min(k, n - k)], 2 * k > n, 1);
    }
    const size_t bins = is_cosine ? 0 : kind == Kind::real ? n / 2 + 1 : n;
    for (size_t run = 0; run < deal_; ++run)
        for (size_t k = run; k < bins; k += deal_) add(spectrum, place[k], 0, 2);
}

template <class T>
void Sweeper<T>::run(const Operands<T>& operands, char* scratch) const {
    parallel(threads_, tasks(operands.slabs, operands.lanes), [&](size_t begin, size_t end, int slot) {
        simd_.sweep(sweep_, operands, begin, end, own_scratch(scratch, needs.scratch, threads_, slot));
    });
}

template class Sweeper<float>;
template class Sweeper<double>;

}  // namespace fftgc::kernels
