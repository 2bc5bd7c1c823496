// One complex row of an awkward length, as a convolution with a chirp over a fast length.
#include "../executor/pool.h"
#include "factor.h"
#include "kernels.h"
#include "tables.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kPreciseChirp = 8192;

template <class T>
class Bluestein final : public Stage {
public:
    Bluestein(const Core& core, Isa isa) : isa_(isa), n_(core.points()) {
        // A multiple of the square of the width splits into two steps with no idle lanes.
        const size_t lanes = width(core, isa);
        padded_ = convolution_length(n_, lanes * lanes);
        Core row = core.rows(Op::filter, 1, padded_, true, core.threads);
        row.response = {0, 1, 0};
        row.siblings = 1;  // it lies in scratch
        threads_ = row.threads_for(padded_);
        fast_ = make_long_filter(row, isa);
        needs.scratch = padded_ * core.item();
        needs.include(fast_->needs, 1);
        needs.passing = chirp_spectrum_bytes(padded_, core.item());
        chirp_.plan(2 * n_, needs);
        kernel_.plan(2 * padded_, needs);
    }

    void commit() override {
        write_chirp_spectrum(n_, padded_, isa_, kernel_.allocate());
        write_chirp(n_, chirp_.allocate());
        fast_->commit();
    }

    // The backward transform is the conjugate of the forward transform of the conjugate.
    void run(const Call& call) const override {
        T* signal = reinterpret_cast<T*>(call.scratch);
        auto times_chirp = [&](const T* src, T* dst, Conjugate side, double scale) {
            parallel(threads_, ceil_div(n_, kChunk), [&](size_t begin, size_t end, int) {
                const size_t first = begin * kChunk, stop = std::min(n_, end * kChunk);
                simd<T>(isa_).multiply(src + 2 * first, dst + 2 * first, stop - first,
                                       chirp_.data() + 2 * first, call.backward ? side : Conjugate::neither,
                                       T(scale));
            });
        };
        times_chirp(static_cast<const T*>(call.src), signal, Conjugate::src, 1);
        std::fill(signal + 2 * n_, signal + 2 * padded_, T(0));
        fast_->run({signal, signal, false, 1.0, kernel_.data(), call.scratch + 2 * padded_ * sizeof(T)});
        times_chirp(signal, static_cast<T*>(call.dst), Conjugate::dst, call.scale);
    }

private:
    static constexpr size_t kChunk = 4096;
    Isa isa_;
    size_t n_, padded_;
    int threads_;
    StagePtr fast_;
    Table<T> chirp_, kernel_;
};

}  // namespace

template <class T>
void write_chirp_spectrum(size_t n, size_t padded, Isa isa, T* out) {
    // On short lengths the spectrum's own rounding would be a third of the whole squared error.
    if (sizeof(T) == 4 && padded <= kPreciseChirp) {
        std::vector<double> precise(2 * padded);
        write_chirp_spectrum(n, padded, isa, precise.data());
        std::copy(precise.begin(), precise.end(), out);
        return;
    }
    const StagePtr stage = make_kernel({Op::complex, 1, {padded}, 1, {}, sizeof(T) == 8, false, 1}, isa);
    stage->commit();
    Needs passing;
    Table<T> wrapped;
    Table<char> scratch;
    wrapped.plan(2 * padded, passing);
    scratch.plan(stage->needs.scratch, passing);
    write_wrapped_chirp(n, padded, wrapped.allocate());
    stage->run({wrapped.data(), out, false, 1.0, nullptr, scratch.allocate()});
    // The spectrum is symmetric too. Averaging its halves cancels part of the rounding error.
    for (size_t k = 0; 2 * k <= padded; ++k)
        for (size_t part = 0; part < 2; ++part) {
            T &low = out[2 * k + part], &high = out[2 * (k ? padded - k : 0) + part];
            low = high = T((double(low) + high) / double(2 * padded));
        }
}

size_t chirp_spectrum_bytes(size_t padded, size_t item) {
    return (padded <= kPreciseChirp ? 48 : 2 * item) * padded + 128 * KiB;
}

template void write_chirp_spectrum(size_t, size_t, Isa, float*);
template void write_chirp_spectrum(size_t, size_t, Isa, double*);

StagePtr make_bluestein(const Core& core, Isa isa) { return make_stage<Bluestein>(core, isa); }

}  // namespace fftgc::kernels
