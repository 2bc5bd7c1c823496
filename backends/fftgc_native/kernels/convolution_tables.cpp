#include "convolution_tables.h"

#include "tables.h"

namespace fftgc::kernels {
namespace {

// The transform of what `fill` writes, after `mend` has changed it. Both take a pointer of either precision.
template <class T, class Fill, class Mend>
void write_spectrum(size_t length, Isa isa, T* out, const Fill& fill, const Mend& mend) {
    if (sizeof(T) == 4 && length <= kPreciseSpectrum) {
        std::vector<double> precise(2 * length);
        write_spectrum(length, isa, precise.data(), fill, mend);
        std::copy(precise.begin(), precise.end(), out);
        return;
    }
    const StagePtr stage = make_kernel({Op::complex, 1, {length}, 1, {}, sizeof(T) == 8, false, 1}, isa);
    stage->commit();
    Needs passing;
    Table<T> signal;
    Table<char> scratch;
    signal.plan(2 * length, passing);
    scratch.plan(stage->needs.scratch, passing);
    fill(signal.allocate());
    stage->run({signal.data(), out, false, 1.0, nullptr, scratch.allocate()});
    mend(out);
}

uint64_t power(uint64_t base, size_t exponent, uint64_t modulus) {
    uint64_t result = 1;
    for (; exponent; exponent /= 2, base = base * base % modulus)
        if (exponent % 2) result = result * base % modulus;
    return result;
}

bool generates(uint64_t candidate, size_t p) {
    for (size_t factor = 2, rest = p - 1; rest > 1; ++factor) {
        if (factor * factor > rest) factor = rest;
        if (rest % factor) continue;
        if (power(candidate, (p - 1) / factor, p) == 1) return false;
        while (rest % factor == 0) rest /= factor;
    }
    return true;
}

}  // namespace

template <class T>
void write_chirp(size_t n, T* out) {
    const Roots<T> roots(2 * n);
    for (size_t k = 0, square = 0; k < n; ++k) {
        roots.write(square, out + 2 * k);
        square += 2 * k + 1;
        if (square >= 2 * n) square -= 2 * n;
    }
}

template <class T>
void write_wrapped_chirp(size_t n, size_t padded, T* out) {
    write_chirp(n, out);
    std::fill(out + 2 * n, out + 2 * padded, T(0));
    for (size_t k = 1; k < n; ++k) {
        out[2 * (padded - k)] = out[2 * k];
        out[2 * (padded - k) + 1] = out[2 * k + 1] = -out[2 * k + 1];
    }
}

void write_powers(size_t p, uint32_t* powers) {
    uint64_t generator = 2;
    while (!generates(generator, p)) ++generator;
    powers[0] = 1;
    for (size_t j = 1; j < p; ++j) powers[j] = uint32_t(powers[j - 1] * generator % p);
}

template <class T>
void write_chirp_spectrum(size_t n, size_t padded, Isa isa, T* out) {
    auto wrap = [&](auto* line) { write_wrapped_chirp(n, padded, line); };
    // The spectrum is symmetric too. Averaging its halves cancels part of the rounding error.
    write_spectrum(padded, isa, out, wrap, [&](auto* bins) {
        for (size_t k = 0; 2 * k <= padded; ++k)
            for (size_t part = 0; part < 2; ++part) {
                auto &low = bins[2 * k + part], &high = bins[2 * (k ? padded - k : 0) + part];
                low = high = (double(low) + high) / double(2 * padded);
            }
    });
}

template <class T>
void write_rader_spectrum(size_t p, const uint32_t* powers, Isa isa, T* out) {
    const size_t length = p - 1;
    auto write_roots = [&](auto* line) {
        const Roots<std::remove_pointer_t<decltype(line)>> roots(p);
        for (size_t q = 0; q < length; ++q) roots.write(powers[length - q], line + 2 * q);
    };
    // The bins are Gauss sums. Bin 0 is -1, the others have the magnitude sqrt(p), and bin -k is the
    // conjugate of bin k times (-1)^k. Making them so removes most of the rounding error.
    write_spectrum(length, isa, out, write_roots, [&](auto* bins) {
        using Wide = std::conditional_t<sizeof(T) == 4, double, long double>;
        bins[0] = -1.0 / length, bins[1] = 0;
        for (size_t k = 1; 2 * k <= length; ++k) {
            auto *low = bins + 2 * k, *high = bins + 2 * (length - k);
            const Wide sign = k % 2 ? -1 : 1, re = low[0] + sign * high[0], im = low[1] - sign * high[1];
            const Wide gain = std::sqrt(p / (re * re + im * im)) / length;
            high[0] = sign * re * gain, high[1] = -sign * im * gain;
            low[0] = re * gain, low[1] = im * gain;
        }
    });
}

template void write_chirp(size_t, float*);
template void write_chirp(size_t, double*);
template void write_wrapped_chirp(size_t, size_t, double*);
template void write_chirp_spectrum(size_t, size_t, Isa, float*);
template void write_chirp_spectrum(size_t, size_t, Isa, double*);
template void write_rader_spectrum(size_t, const uint32_t*, Isa, float*);
template void write_rader_spectrum(size_t, const uint32_t*, Isa, double*);

}  // namespace fftgc::kernels
