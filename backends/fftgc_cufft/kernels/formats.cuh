// Reads and writes the dtypes of arrays, and does the arithmetic of a load's or a store's maps.
// A value is a Real, a Complex, or a Pair of neighbouring real samples.

struct Half {
    unsigned short bits;
};
struct Brain {
    unsigned short bits;
};
struct Pair {
    Real first, second;
};
template <typename T>
struct alignas(2 * sizeof(T)) Two {
    T first, second;
};

template <typename T>
INLINE Real decoded(T value) {
    return Real(value);
}
INLINE Real decoded(Half value) { return float_of_half(value.bits); }
INLINE Real decoded(Brain value) { return __uint_as_float(unsigned(value.bits) << 16); }

// A FIXED array is one that the kernel never writes to, so that it can be read ahead of any store.
template <typename T, bool FIXED>
INLINE T element(const char* at) {
    if constexpr (FIXED) return read_only((const T*)at);
    else return *(const T*)at;
}
template <typename T, bool FIXED>
INLINE Real read(const char* at) {
    return decoded(element<T, FIXED>(at));
}
template <typename T, bool FIXED>
INLINE Complex read_two(const char* at) {
    const Two<T> two = element<Two<T>, FIXED>(at);
    return {decoded(two.first), decoded(two.second)};
}
template <typename T, bool FIXED>
INLINE Complex read_apart(const char* at, Index distance) {
    return {read<T, FIXED>(at), read<T, FIXED>(at + distance)};
}

template <typename T>
INLINE void write(char* at, Real value) {
    *(T*)at = T(value);
}
template <typename T>
INLINE void write_two(char* at, Complex z) {
    *(Two<T>*)at = {T(z.re), T(z.im)};
}
template <typename T>
INLINE void write_apart(char* at, Index distance, Complex z) {
    write<T>(at, z.re), write<T>(at + distance, z.im);
}

INLINE Pair as_pair(Complex z) { return {z.re, z.im}; }
INLINE Complex widened(Real x) { return {x, 0}; }
INLINE Complex widened(Complex z) { return z; }
INLINE Complex widened(Pair x) { return {x.first, x.second}; }
INLINE Real& part(Complex& z, int which) { return (&z.re)[which]; }

INLINE Complex operator*(Real x, Complex z) { return z * x; }
INLINE Pair operator*(Pair x, Real y) { return {x.first * y, x.second * y}; }
INLINE Pair operator*(Pair x, Pair y) { return {x.first * y.first, x.second * y.second}; }
INLINE Complex times_minus_i(Real x) { return {0, -x}; }
INLINE Real conjugate(Real x) { return x; }
INLINE Pair conjugate(Pair x) { return x; }
INLINE Real squared(Real x) { return x * x; }
INLINE Pair squared(Pair x) { return x * x; }
INLINE Real squared(Complex z) { return z.re * z.re + z.im * z.im; }

INLINE Real quotient(Real x, Real y) { return x / y; }
INLINE Pair quotient(Pair x, Real y) { return {x.first / y, x.second / y}; }
INLINE Pair quotient(Pair x, Pair y) { return {x.first / y.first, x.second / y.second}; }
INLINE Complex quotient(Complex a, Real y) { return {a.re / y, a.im / y}; }
inline __device__ __noinline__ Complex quotient(Complex a, Complex b) {
    if (b.im == 0) return quotient(a, b.re);
    const Real size = fmax(fabs(b.re), fabs(b.im));  // or the square might overflow
    const Complex unit = quotient(b, size);
    return quotient(a * conjugate(unit), squared(unit) * size);
}
INLINE Complex quotient(Real x, Complex b) { return quotient(widened(x), b); }

template <typename Arguments>
INLINE Complex scale_of(const Arguments& a) {
    return {Real(a.scale_re), Real(a.scale_im)};
}
