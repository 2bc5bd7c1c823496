// Indices, written so that the compiler finds the few instructions that they need.

typedef unsigned long long Unsigned;  // as wide as an Index

// A point's index along one axis: base + offset. The base is the same for all the points of a thread, and lies
// between 0 and `most`. The other two are constants once the loops are unrolled.
struct At {
    int base, offset = 0, most = 0x7FFFFFFF;
};

INLINE int whole(At i) { return i.base + i.offset; }

// For a constant bound, this is a constant too for most points.
INLINE bool below(At i, int bound) {
    const int room = bound - i.offset;
    return i.most < room || (0 < room && i.base < room);
}

// Returns rest % length and leaves rest / length, for rest under 2^31.
INLINE int take(unsigned& rest, unsigned length, unsigned reciprocal, unsigned shift) {
    const unsigned given = rest;
    rest = __umulhi(2 * given, reciprocal) >> shift;
    return given - rest * length;
}

// Likewise, for rest under BOUND. The compiler's own division of small numbers takes 16-bit detours.
template <unsigned LENGTH, unsigned long long BOUND = 1u << 31>
INLINE int take(unsigned& rest) {
    const unsigned given = rest;
    constexpr bool multiplies = (LENGTH & (LENGTH - 1)) && (BOUND * LENGTH) >> 32 == 0;
    rest = BOUND <= LENGTH ? 0 : multiplies ? __umulhi(given, 0xFFFFFFFF / LENGTH + 1) : given / LENGTH;
    return LENGTH & (LENGTH - 1) ? given - rest * LENGTH : BOUND <= LENGTH ? given : given % LENGTH;
}
