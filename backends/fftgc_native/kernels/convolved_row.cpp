// One complex row of an awkward length, as a convolution of a fast length. simd/line.h describes both ways.
//
// The backward transform is the conjugate of the forward transform of the conjugate.
#include "../executor/pool.h"
#include "convolution_tables.h"
#include "factor.h"
#include "tables.h"

namespace fftgc::kernels {
namespace {

// The row lies at the start of the scratch.
template <class T>
class Convolved : public Stage {
protected:
    Convolved(const Core& core, Isa isa, size_t length) : isa_(isa), n_(core.points()), length_(length) {
        Core row = core.rows(Op::filter, 1, length, true, core.threads);
        row.response = {0, 1, 0};
        // If one thread filters the row, others would only take it out of that thread's cache.
        threads_ = row.gains_by_sharing(kTwoSweepsSlowdown) ? row.threads_for(length) : 1;
        filter_ = make_kernel(row, isa);
        needs.scratch = row_bytes_ = whole_lines(length * core.item());
        needs.include(filter_->needs, 1);
        needs.passing += spectrum_bytes<T>(length);
        spectrum_.plan(2 * length, needs);
    }

    void convolve(const Call& call) const {
        filter_->run({call.scratch, call.scratch, false, 1.0, spectrum_.data(), call.scratch + row_bytes_,
                      call.upcoming});
    }

    Isa isa_;
    size_t n_, length_, row_bytes_;
    int threads_;
    StagePtr filter_;
    Table<T> spectrum_;
};

template <class T>
class Bluestein final : public Convolved<T> {
public:
    Bluestein(const Core& core, Isa isa) : Convolved<T>(core, isa, chirp_length(core, isa)) {
        chirp_.plan(2 * this->n_, this->needs);
    }

    void commit() override {
        write_chirp_spectrum(this->n_, this->length_, this->isa_, this->spectrum_.allocate());
        write_chirp(this->n_, chirp_.allocate());
        this->filter_->commit();
    }

    void run(const Call& call) const override {
        const size_t n = this->n_;
        T* const row = reinterpret_cast<T*>(call.scratch);
        auto times_chirp = [&](const void* src, void* dst, size_t first, size_t stop) {
            auto from = [&](const void* array) { return Rows<T>{(T*)array + 2 * first, 0, true}; };
            return Map<T>{1, stop - first, 3, {from(dst), from(src), from(chirp_.data())}};
        };
        in_chunks(this->threads_, this->length_, [&](size_t first, size_t stop) {
            if (stop > n) std::fill(row + 2 * std::max(first, n), row + 2 * stop, T(0));
            if (first >= n) return;
            Map<T> map = times_chirp(call.src, row, first, std::min(stop, n));
            map.arrays[1].conjugate = call.backward;
            simd<T>(this->isa_).map(map);
        });
        this->convolve(call);
        in_chunks(this->threads_, n, [&](size_t first, size_t stop) {
            Map<T> map = times_chirp(row, call.dst, first, stop);
            map.gain_re = T(call.scale), map.conjugate = call.backward;
            simd<T>(this->isa_).map(map);
        });
    }

private:
    Table<T> chirp_;
};

// Both permutations read at random and write in order, which threads can share.
template <class T>
class Rader final : public Convolved<T> {
public:
    Rader(const Core& core, Isa isa) : Convolved<T>(core, isa, core.points() - 1) {
        powers_.plan(this->n_, this->needs);
        places_.plan(this->length_, this->needs);
    }

    void commit() override {
        uint32_t *const powers = powers_.allocate(), *const places = places_.allocate();
        write_powers(this->n_, powers);
        for (size_t q = 0; q < this->length_; ++q) places[powers[this->length_ - q] - 1] = uint32_t(q);
        write_rader_spectrum(this->n_, powers, this->isa_, this->spectrum_.allocate());
        this->filter_->commit();
    }

    void run(const Call& call) const override {
        const T* const src = static_cast<const T*>(call.src);
        T *const row = reinterpret_cast<T*>(call.scratch), *const dst = static_cast<T*>(call.dst);
        const T sign = call.backward ? -1 : 1, scale = T(call.scale), first_re = src[0],
                first_im = sign * src[1];
        const auto [sum_re, sum_im] = shared_sum(src);
        in_chunks(this->threads_, this->length_, [=, powers = powers_.data()](size_t j, size_t stop) {
            for (; j < stop; ++j) {
                const T* const from = src + 2 * size_t(powers[j]);
                const T re = from[0], im = from[1];
                row[2 * j] = re, row[2 * j + 1] = sign * im;
            }
        });
        this->convolve(call);
        dst[0] = T(sum_re * call.scale), dst[1] = T(sum_im * call.scale);
        in_chunks(this->threads_, this->length_, [=, places = places_.data()](size_t k, size_t stop) {
            for (; k < stop; ++k) {
                const T* const from = row + 2 * size_t(places[k]);
                const T re = from[0] + first_re, im = from[1] + first_im;
                dst[2 * k + 2] = scale * re, dst[2 * k + 3] = sign * scale * im;
            }
        });
    }

private:
    // The parts do not depend on the threads, so neither does the result.
    std::pair<double, double> shared_sum(const T* numbers) const {
        constexpr size_t kParts = 32;
        const size_t n = this->n_;
        if (n < kParts * 1024) return sum(numbers, n);
        std::pair<double, double> parts[kParts], total;
        parallel(this->threads_, kParts, [&](size_t i, size_t end, int) {
            for (; i < end; ++i)
                parts[i] = sum(numbers + 2 * (n * i / kParts), n * (i + 1) / kParts - n * i / kParts);
        });
        for (const auto& [re, im] : parts) total.first += re, total.second += im;
        return total;
    }

    // By halves, so that the error grows only with the logarithm of the count.
    static std::pair<double, double> sum(const T* numbers, size_t count) {
        if (count > 128) {
            const size_t half = count / 16 * 8;
            const auto [a, b] = std::pair(sum(numbers, half), sum(numbers + 2 * half, count - half));
            return {a.first + b.first, a.second + b.second};
        }
        T parts[16] = {};
        size_t i = 0;
        for (; i + 16 <= 2 * count; i += 16)
            for (size_t lane = 0; lane < 16; ++lane) parts[lane] += numbers[i + lane];
        double re = 0, im = 0;
        for (; i < 2 * count; i += 2) re += numbers[i], im += numbers[i + 1];
        for (size_t lane = 0; lane < 16; lane += 2) re += parts[lane], im += parts[lane + 1];
        return {re, im};
    }

    Table<uint32_t> powers_, places_;  // the latter says where the convolution leaves bin k + 1
};

}  // namespace

// A multiple of the square of the width leaves no lanes idle.
size_t chirp_length(const Core& core, Isa isa) {
    return convolution_length(core.points(), width(core, isa) * width(core, isa));
}

StagePtr make_bluestein(const Core& core, Isa isa) { return make_stage<Bluestein>(core, isa); }

StagePtr make_rader(const Core& core, Isa isa) { return make_stage<Rader>(core, isa); }

}  // namespace fftgc::kernels
