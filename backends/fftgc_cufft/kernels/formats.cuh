// Reads and writes the dtypes of arrays, and does the arithmetic of a load's or a store's maps.
// A value is a Real, a Complex, or a Pair of neighbouring real samples.

struct Pair {
    Real first, second;
};
template <typename T>
struct alignas(2 * sizeof(T)) Two {
    T first, second;
};

// These access memory only if the element is `present`. What they read is otherwise zero.
template <typename T, Access HOW>
INLINE Real read(bool present, const char* at) {
    return Real(load_if<T, HOW>(present, at));
}
template <>
INLINE Real read<bool, FIXED>(bool present, const char* at) {  // a mask; choosing is faster than converting
    return load_if<unsigned char, FIXED>(present, at) ? 1 : 0;
}
template <typename T, Access HOW>
INLINE Complex read_two(bool present, const char* at) {
    const Two<T> two = load_if<Two<T>, HOW>(present, at);
    return {Real(two.first), Real(two.second)};
}
template <typename T, Access HOW>
INLINE Complex read_apart(bool present, const char* at, Index distance) {
    return {read<T, HOW>(present, at), read<T, HOW>(present, at + distance)};
}

template <typename T, Access HOW>
INLINE void write(bool present, char* at, Real value) {
    store_if<HOW>(present, at, T(value));
}
template <typename T, Access HOW>
INLINE void write_two(bool present, char* at, Complex z) {
    store_if<HOW>(present, at, Two<T>{T(z.re), T(z.im)});
}
template <typename T, Access HOW>
INLINE void write_apart(bool present, char* at, Index distance, Complex z) {
    write<T, HOW>(present, at, z.re), write<T, HOW>(present, at + distance, z.im);
}

INLINE Complex or_zero(bool present, Complex z) { return {present ? z.re : 0, present ? z.im : 0}; }
// For a divisor, since dividing by zero is slow.
INLINE Real or_one(bool present, Real x) { return present ? x : 1; }
INLINE Pair or_one(bool present, Pair x) { return {or_one(present, x.first), or_one(present, x.second)}; }
INLINE Complex or_one(bool present, Complex z) { return {or_one(present, z.re), z.im}; }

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
