// Rows of a length on which oneMKL is inexact, as a convolution with a chirp over a power of two, on which
// it is not. Real rows are widened to complex ones.
#include "executor/elementwise.h"
#include "executor/pool.h"
#include "kernels/convolution_tables.h"
#include "kernels/tables.h"
#include "solvers.h"

namespace fftgc {
namespace {

class Chirp final : public Stage {
public:
    explicit Chirp(const Core& core)
        : core_(core),
          n_(core.points()),
          padded_(power_of_two_from(2 * n_ - 1)),
          threads_(core.threads_for(core.outer)),
          fast_(make_dfti(core.rows(Op::complex, 1, padded_, true, core.outer == 1 ? core.threads : 1))) {
        needs.scratch = padded_ * core.item() * threads_;
        needs.include(fast_->needs, threads_);
        needs.passing = fast_->needs.transient;
        chirp_.plan(2 * n_, needs);
        spectrum_.plan(2 * padded_, needs);
    }

    void commit() override {
        fast_->commit();
        kernels::write_chirp(n_, chirp_.allocate());
        kernels::write_wrapped_chirp(n_, padded_, spectrum_.allocate());
        transform(spectrum_.data(), false);
    }

    void run(const Call& call) const override {
        const size_t signal = core_.is_real() ? n_ : 2 * n_, spectrum = 2 * core_.bins();
        const size_t in = call.backward ? spectrum : signal, out = call.backward ? signal : spectrum;
        parallel(threads_, call.outer_or(core_.outer), [&](size_t begin, size_t end, int slot) {
            double* row = reinterpret_cast<double*>(call.scratch) + 2 * padded_ * slot;
            for (size_t line = begin; line < end; ++line) {
                load(static_cast<const double*>(call.src) + line * in, row, call.backward);
                convolve(row, call.scale);
                store(row, static_cast<double*>(call.dst) + line * out, call.backward);
            }
        });
    }

private:
    void transform(double* row, bool backward) const {
        fast_->run({row, row, backward, 1.0, nullptr, nullptr});
    }

    // The forward transform of the first n_ points of `row`, in place.
    void convolve(double* row, double scale) const {
        multiply(row, row, n_, chirp_.data(), 1, 1.0);
        std::fill(row + 2 * n_, row + 2 * padded_, 0.0);
        transform(row, false);
        multiply(row, row, padded_, spectrum_.data(), 1, 1.0 / double(padded_));
        transform(row, true);
        multiply(row, row, n_, chirp_.data(), 1, scale);
    }

    // The backward transform is the forward one with real and imaginary parts exchanged, before and after.
    void load(const double* src, double* row, bool backward) const {
        if (!core_.is_real()) return copy(src, row, n_, backward);
        if (!backward) {
            for (size_t j = 0; j < n_; ++j) row[2 * j] = src[j], row[2 * j + 1] = 0;
            return;
        }
        copy(src, row, core_.bins(), true);
        for (size_t k = 1; 2 * k < n_; ++k)
            row[2 * (n_ - k)] = -row[2 * k], row[2 * (n_ - k) + 1] = row[2 * k + 1];
        clear_real_bins(row);
    }

    void store(const double* row, double* dst, bool backward) const {
        if (core_.is_real() && backward) {
            for (size_t j = 0; j < n_; ++j) dst[j] = row[2 * j + 1];
            return;
        }
        copy(row, dst, core_.bins(), backward);
        if (core_.is_real()) clear_real_bins(dst + 1);
    }

    // Clears the imaginary parts, which start at `imaginary`, of the bins where a real signal has none.
    void clear_real_bins(double* imaginary) const {
        imaginary[0] = 0;
        if (n_ % 2 == 0) imaginary[n_] = 0;
    }

    static void copy(const double* src, double* dst, size_t count, bool exchange) {
        if (!exchange) return void(std::copy_n(src, 2 * count, dst));
        for (size_t k = 0; k < count; ++k) dst[2 * k] = src[2 * k + 1], dst[2 * k + 1] = src[2 * k];
    }

    Core core_;
    size_t n_, padded_;
    int threads_;
    StagePtr fast_;
    kernels::Table<double> chirp_, spectrum_;
};

}  // namespace

StagePtr make_chirp(const Core& core) { return std::make_unique<Chirp>(core); }

}  // namespace fftgc
