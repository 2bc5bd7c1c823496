// One long real row, through a complex transform.
#include "../executor/pool.h"
#include "kernels.h"
#include "tables.h"

namespace fftgc::kernels {
namespace {

// Even points are taken as real parts and odd ones as imaginary parts, which halves the length.
template <class T>
class EvenRow final : public Stage {
public:
    EvenRow(const Core& core, Isa isa)
        : simd_(simd<T>(isa)),
          half_(core.points() / 2),
          blocks_(ceil_div(half_ / 2, kBlock)),
          threads_(core.threads_for(blocks_)),
          packed_bytes_(whole_lines(half_ * core.item())),
          complex_(make_kernel(core.rows(Op::complex, 1, half_, false, core.threads), isa)) {
        needs.include(complex_->needs, 1);
        needs.backward_scratch = packed_bytes_;
        // Backward, the packed row can lie in the result instead of in scratch.
        if (packed_bytes_ > kSpareBytes) {
            in_result_ = make_kernel(core.rows(Op::complex, 1, half_, true, core.threads), isa);
            needs.include(in_result_->needs, 0);
            needs.backward_scratch = std::max(in_result_->needs.scratch, needs.scratch) - needs.scratch;
        }
        coarse_.plan(2 * blocks_, needs);
        fine_.plan(2 * fine_count(), needs);
    }

    void commit() override {
        complex_->commit();
        if (in_result_) in_result_->commit();
        const Roots<T> roots(4 * half_);
        T *coarse = coarse_.allocate(), *fine = fine_.allocate();
        for (size_t i = 0; i < blocks_; ++i) roots.write(2 * (1 + i * kBlock) + half_, coarse + 2 * i);
        for (size_t k = 0; k < fine_count(); ++k) roots.write(2 * k % (4 * half_), fine + 2 * k);
    }

    void run(const Call& call) const override {
        if (!call.backward) {
            T* dst = static_cast<T*>(call.dst);
            complex_->run(call);
            const T even = dst[0], odd = dst[1];
            dst[0] = even + odd;
            dst[2 * half_] = even - odd;
            dst[1] = dst[2 * half_ + 1] = 0;
            return fold(dst, dst, false);
        }
        const T* src = static_cast<const T*>(call.src);
        T* packed = static_cast<T*>(in_result_ ? call.dst : call.scratch);
        packed[0] = src[0] + src[2 * half_];
        packed[1] = src[0] - src[2 * half_];
        fold(src, packed, true);
        if (in_result_) return in_result_->run({packed, packed, true, call.scale, nullptr, call.scratch});
        complex_->run(
            {packed, call.dst, true, call.scale, nullptr, call.scratch + packed_bytes_, call.followed});
    }

private:
    static constexpr size_t kBlock = Fold<T>::kBlock;

    // A whole vector is read from the last entry on.
    size_t fine_count() const { return std::min(kBlock, half_ / 2) + simd_.width; }

    void fold(const T* src, T* dst, bool backward) const {
        const Fold<T> job{half_, coarse_.data(), fine_.data()};
        parallel(threads_, blocks_,
                 [&](size_t begin, size_t end, int) { simd_.fold(job, src, dst, backward, begin, end); });
    }

    const Simd<T>& simd_;
    size_t half_, blocks_;
    int threads_;
    size_t packed_bytes_;
    StagePtr complex_, in_result_;
    Table<T> coarse_, fine_;
};

// Widened to a complex row of the same length.
template <class T>
class OddRow final : public Stage {
public:
    OddRow(const Core& core, Isa isa)
        : n_(core.points()),
          row_bytes_(whole_lines(n_ * core.item())),
          complex_(make_kernel(core.rows(Op::complex, 1, n_, true, core.threads), isa)) {
        needs.scratch = row_bytes_;
        needs.include(complex_->needs, 1);
    }

    void commit() override { complex_->commit(); }

    void run(const Call& call) const override {
        const T* src = static_cast<const T*>(call.src);
        T* dst = static_cast<T*>(call.dst);
        T* row = reinterpret_cast<T*>(call.scratch);
        if (call.backward) {
            std::copy_n(src, n_ + 1, row);
            for (size_t k = 1; 2 * k < n_; ++k) {
                row[2 * (n_ - k)] = src[2 * k];
                row[2 * (n_ - k) + 1] = -src[2 * k + 1];
            }
            row[1] = 0;
        } else {
            for (size_t j = 0; j < n_; ++j) row[2 * j] = src[j], row[2 * j + 1] = 0;
        }
        complex_->run({row, row, call.backward, call.scale, nullptr, call.scratch + row_bytes_});
        if (call.backward) {
            for (size_t j = 0; j < n_; ++j) dst[j] = row[2 * j];
        } else {
            row[1] = 0;
            std::copy_n(row, n_ + 1, dst);
        }
    }

private:
    size_t n_, row_bytes_;
    StagePtr complex_;
};

}  // namespace

StagePtr make_real_row(const Core& core, Isa isa) {
    return core.points() % 2 ? make_stage<OddRow>(core, isa) : make_stage<EvenRow>(core, isa);
}

}  // namespace fftgc::kernels
