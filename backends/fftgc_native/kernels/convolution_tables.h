// What Bluestein's and Rader's algorithms multiply by. simd/line.h describes both.
#pragma once

#include "kernels.h"

namespace fftgc::kernels {

// exp(-pi i k^2 / n), for k < n.
template <class T>
void write_chirp(size_t n, T* out);

// The conjugate chirp, wrapped round a line of `padded` points: what Bluestein's algorithm convolves with.
template <class T>
void write_wrapped_chirp(size_t n, size_t padded, T* out);

// The powers 0 to p - 1 of a generator modulo the prime p.
void write_powers(size_t p, uint32_t* powers);

// The spectra to convolve with, divided by their length.
template <class T>
void write_chirp_spectrum(size_t n, size_t padded, Isa isa, T* out);
template <class T>
void write_rader_spectrum(size_t p, const uint32_t* powers, Isa isa, T* out);

// On short lengths a spectrum's own rounding would be a third of the whole squared error. So up to this
// length, one in single precision is computed in double.
constexpr size_t kPreciseSpectrum = 8192;

// The most that writing one takes meanwhile.
template <class T>
constexpr size_t spectrum_bytes(size_t length) {
    return (length <= kPreciseSpectrum ? 80 : 6 * sizeof(T)) * length + 128 * KiB;
}

}  // namespace fftgc::kernels
