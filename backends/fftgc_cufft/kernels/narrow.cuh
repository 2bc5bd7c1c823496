// The two formats of half precision, which are only ever stored. Both round to the nearest, as torch does.

struct Half {
    unsigned short bits;
    Half() = default;
#ifdef __CUDA_ARCH__
    INLINE explicit Half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
    INLINE explicit operator Real() const {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
#else  // for the tests, which run kernels on the host
    explicit Half(float x) : bits(__builtin_bit_cast(unsigned short, _Float16(x))) {}
    explicit operator Real() const { return __builtin_bit_cast(_Float16, bits); }
#endif
};

struct Brain {
    unsigned short bits;
    Brain() = default;
    INLINE explicit Brain(float x) {
        const unsigned word = __float_as_uint(x);
        bits = x != x ? 0x7FFF : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
    }
    INLINE explicit operator Real() const { return __uint_as_float(unsigned(bits) << 16); }
};
