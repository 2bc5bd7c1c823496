// One long real row, through a complex transform.
#include "../executor/pool.h"
#include "fold_tables.h"
#include "kernels.h"

namespace fftgc::kernels {
namespace {

// Even points are taken as real parts and odd ones as imaginary parts, which halves the length.
template <class T>
class EvenRow final : public Stage {
public:
    EvenRow(const Core& core, Isa isa)
        : simd_(simd<T>(isa)),
          is_filter_(core.is_filter()),
          half_(core.points() / 2),
          tables_(half_, simd_.width, needs),
          threads_(core.threads_for(tables_.blocks())),
          packed_bytes_(whole_lines(half_ * core.item())),
          complex_(make_kernel(core.rows(Op::complex, 1, half_, false, core.threads), isa)) {
        needs.include(complex_->needs, 1);
        (is_filter_ ? needs.scratch : needs.backward_scratch) += packed_bytes_;
        // Backward, the packed row can lie in the result instead of in scratch.
        if (packed_bytes_ > kSpareBytes && !is_filter_) {
            in_result_ = make_kernel(core.rows(Op::complex, 1, half_, true, core.threads), isa);
            needs.include(in_result_->needs, 0);
            needs.backward_scratch = std::max(in_result_->needs.scratch, needs.scratch) - needs.scratch;
        }
    }

    void commit() override {
        complex_->commit();
        if (in_result_) in_result_->commit();
        tables_.commit();
    }

    void run(const Call& call) const override {
        if (!call.backward && !is_filter_) {
            complex_->run(call);
            return fold(Folding::forward, call.dst, call.dst, nullptr);
        }
        void* const packed = in_result_ ? call.dst : call.scratch;
        char* const scratch = call.scratch + (in_result_ ? 0 : packed_bytes_);
        if (is_filter_) complex_->run({call.src, packed, false, 1.0, nullptr, scratch});
        fold(is_filter_ ? Folding::filter : Folding::backward, is_filter_ ? packed : call.src, packed,
             call.response);
        (in_result_ ? in_result_ : complex_)
            ->run({packed, call.dst, true, call.scale, nullptr, scratch, call.upcoming});
    }

private:
    void fold(Folding way, const void* src, void* dst, const void* response) const {
        parallel(threads_, tables_.blocks(), [&](size_t begin, size_t end, int) {
            simd_.fold(tables_.fold, way, static_cast<const T*>(src), static_cast<T*>(dst),
                       static_cast<const T*>(response), begin, end);
        });
    }

    const Simd<T>& simd_;
    bool is_filter_;
    size_t half_;
    FoldTables<T> tables_;
    int threads_;
    size_t packed_bytes_;
    StagePtr complex_, in_result_;
};

// Widened to a complex row of the same length.
template <class T>
class OddRow final : public Stage {
public:
    OddRow(const Core& core, Isa isa)
        : simd_(simd<T>(isa)),
          n_(core.points()),
          row_bytes_(whole_lines(n_ * core.item())),
          threads_(core.threads_for(n_)),
          complex_(make_kernel(core.rows(Op::complex, 1, n_, true, core.threads), isa)) {
        needs.scratch = row_bytes_;
        needs.include(complex_->needs, 1);
    }

    void commit() override { complex_->commit(); }

    void run(const Call& call) const override {
        const T* src = static_cast<const T*>(call.src);
        T* dst = static_cast<T*>(call.dst);
        T* row = reinterpret_cast<T*>(call.scratch);
        const size_t n = n_, bins = n / 2 + 1;
        if (call.backward) {
            in_chunks(threads_, bins, [=](size_t first, size_t stop) {
                std::copy(src + 2 * first, src + 2 * stop, row + 2 * first);
                for (size_t k = std::max<size_t>(first, 1); k < stop; ++k)
                    row[2 * (n - k)] = src[2 * k], row[2 * (n - k) + 1] = -src[2 * k + 1];
            });
            row[1] = 0;
        } else {
            convert(row, true, src, false, n);
        }
        complex_->run(
            {row, row, call.backward, call.scale, nullptr, call.scratch + row_bytes_, call.upcoming});
        row[1] = 0;
        convert(dst, !call.backward, row, true, call.backward ? n : bins);
    }

private:
    void convert(T* dst, bool to_complex, const T* src, bool from_complex, size_t count) const {
        in_chunks(threads_, count, [&](size_t first, size_t stop) {
            const Rows<T> from{const_cast<T*>(src) + (first << from_complex), 0, from_complex};
            simd_.map({1, stop - first, 2, {{dst + (first << to_complex), 0, to_complex}, from}});
        });
    }

    const Simd<T>& simd_;
    size_t n_, row_bytes_;
    int threads_;
    StagePtr complex_;
};

}  // namespace

StagePtr make_real_row(const Core& core, Isa isa) {
    return core.points() % 2 ? make_stage<OddRow>(core, isa) : make_stage<EvenRow>(core, isa);
}

}  // namespace fftgc::kernels
