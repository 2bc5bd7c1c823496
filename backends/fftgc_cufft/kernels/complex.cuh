// Complex arithmetic in the precision REAL, which the compiler is given as a macro.

typedef REAL Real;
typedef long long Index;

struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;
};

#define INLINE __device__ __forceinline__

INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
INLINE Complex operator*(Complex a, Real s) { return {a.re * s, a.im * s}; }
INLINE Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
INLINE Complex conjugate(Complex a) { return {a.re, -a.im}; }
INLINE Complex times_minus_i(Complex a) { return {a.im, -a.re}; }

// Returns i % n and leaves i / n, in 32 bits where it can: a 64-bit division is several times slower.
INLINE Index split(Index& i, Index n) {
    const Index quotient = (i | n) >> 32 ? i / n : unsigned(i) / unsigned(n), rest = i - quotient * n;
    i = quotient;
    return rest;
}
