// Runs a box of fftgc/toolkit/boxes.py. The formats and the strides are arguments, so one compilation for each
// precision serves every box; all threads take the same branches.

constexpr int BLOCK = 256, EACH = 4, MAX_AXES = 12, PLAIN_AXES = 4, ARRAYS = 4;

enum Format { BOOLEAN, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, HALF, BRAIN, FLOAT, DOUBLE };

struct Box {
    char* at[ARRAYS];  // the destination, the source and the factors
    double gain_re, gain_im;
    Index count, terms;  // of the destination's elements, and of the values that each is the sum of
    Index arrays, kept, summed, square, add;
    Index format[ARRAYS], is_complex[ARRAYS], conjugate[ARRAYS], divide[ARRAYS];
    Index lengths[MAX_AXES], strides[MAX_AXES][ARRAYS];  // the kept axes and then the summed, the fastest first
    Index reciprocals[PLAIN_AXES], shifts[PLAIN_AXES];  // i / length is i * reciprocal >> shift, for i under 2^31
};

// What a kernel is compiled to assume. PLAIN: the box has at most PLAIN_AXES axes, and every array is of aligned
// Complex numbers that are under 2^31 apart. Only with such cheap indexing does it run at the speed of memory.
template <bool PLAIN, int COUNT>
struct Walker {
    const Box& box;
    Index offsets[COUNT] = {};

    INLINE bool has(int k) const { return PLAIN || k < box.arrays; }

    // Moves to position i among the axes from first to end.
    INLINE void move(Index i, int first, int end) {
#pragma unroll 1
        for (int axis = first; axis < end; ++axis) {
            const Index index = axis + 1 < end ? split(i, box.lengths[axis]) : i;
#pragma unroll
            for (int k = 0; k < COUNT; ++k) offsets[k] += index * box.strides[axis][k];
        }
    }

    INLINE void move_plainly(unsigned i) {
        int elements[COUNT] = {};
#pragma unroll
        for (int axis = 0; axis < PLAIN_AXES; ++axis) {
            if (axis == box.kept) break;
            const unsigned slower = (unsigned long long)i * unsigned(box.reciprocals[axis]) >> int(box.shifts[axis]);
            const int index = i - slower * unsigned(box.lengths[axis]);
            i = slower;
#pragma unroll
            for (int k = 0; k < COUNT; ++k) elements[k] += index * int(box.strides[axis][k] >> (sizeof(Real) == 8 ? 4 : 3));
        }
#pragma unroll
        for (int k = 0; k < COUNT; ++k) offsets[k] = Index(elements[k]) * Index(sizeof(Complex));
    }

    INLINE Complex load(int k) const {
        const char* at = box.at[k] + offsets[k];
        if constexpr (PLAIN) return *(const Complex*)at;
        const bool is_complex = box.is_complex[k];
        if (box.format[k] == FLOAT) return {Real(((const float*)at)[0]), is_complex ? Real(((const float*)at)[1]) : 0};
        if (box.format[k] == DOUBLE) return {Real(((const double*)at)[0]), is_complex ? Real(((const double*)at)[1]) : 0};
        return {narrow(at, int(box.format[k])), 0};
    }

    static __device__ __noinline__ Real narrow(const char* at, int format) {
        switch (format) {
            case BOOLEAN: return *at != 0;
            case INT8: return *(const signed char*)at;
            case UINT8: return *(const unsigned char*)at;
            case INT16: return *(const short*)at;
            case UINT16: return *(const unsigned short*)at;
            case INT32: return *(const int*)at;
            case UINT32: return *(const unsigned*)at;
            case INT64: return *(const long long*)at;
            case UINT64: return *(const unsigned long long*)at;
            case BRAIN: return Real(*(const Brain*)at);
        }
        return Real(*(const Half*)at);
    }

    static __device__ __noinline__ Complex quotient(Complex a, Complex b) {
        if (b.im == 0) return {a.re / b.re, a.im / b.re};
        const Real size = fmax(fabs(b.re), fabs(b.im));  // or the square might overflow
        const Complex unit = {b.re / size, b.im / size}, product = a * conjugate(unit);
        const Real below = (unit.re * unit.re + unit.im * unit.im) * size;
        return {product.re / below, product.im / below};
    }

    INLINE Complex value() const {
        if (!has(1)) return {};
        Complex z = {};
#pragma unroll
        for (int k = 1; k < COUNT; ++k) {
            if (!has(k)) break;
            Complex term = load(k);
            if (box.conjugate[k]) term = conjugate(term);
            if (k == 1) z = term;
            else if (!PLAIN && box.divide[k]) z = quotient(z, term);
            else z = PLAIN || box.is_complex[k] ? z * term : z * term.re;
        }
        z = box.gain_im != 0 ? z * Complex{Real(box.gain_re), Real(box.gain_im)} : z * Real(box.gain_re);
        return !PLAIN && box.square ? Complex{z.re * z.re + z.im * z.im, 0} : z;
    }

    INLINE void store(Complex z, Index offset) const {
        if constexpr (PLAIN) return void(*(Complex*)(box.at[0] + offset) = z);
        Real* at = (Real*)(box.at[0] + offset);
        if (box.format[0] == HALF) return void(*(Half*)at = Half(z.re));  // never with `add`
        if (box.format[0] == BRAIN) return void(*(Brain*)at = Brain(z.re));
        at[0] = box.add ? at[0] + z.re : z.re;
        if (box.is_complex[0]) at[1] = box.add ? at[1] + z.im : z.im;
    }
};

template <bool PLAIN, int COUNT>
INLINE void elementwise(const Box& box) {
    const Index first = Index(blockIdx.x) * (BLOCK * EACH) + threadIdx.x;
    Complex values[EACH];
    Index places[EACH];
#pragma unroll
    for (int e = 0; e < EACH; ++e) {
        if (first + e * BLOCK >= box.count) break;
        Walker<PLAIN, COUNT> walker{box};
        if constexpr (PLAIN) walker.move_plainly(first + e * BLOCK);
        else walker.move(first + e * BLOCK, 0, box.kept);
        values[e] = walker.value(), places[e] = walker.offsets[0];
    }
#pragma unroll
    for (int e = 0; e < EACH; ++e)
        if (first + e * BLOCK < box.count) Walker<PLAIN, COUNT>{box}.store(values[e], places[e]);
}

// TEAM threads share each sum. It is taken in double precision, so that its error does not grow with its length.
template <int TEAM>
INLINE void sums(const Box& box) {
    const Index element = (Index(blockIdx.x) * BLOCK + threadIdx.x) / TEAM;
    if (element >= box.count) return;
    Walker<false, ARRAYS> start{box};
    start.move(element, 0, box.kept);
    double re = 0, im = 0;
    for (Index term = threadIdx.x % TEAM; term < box.terms; term += TEAM) {
        Walker<false, ARRAYS> walker = start;
        walker.move(term, box.kept, box.kept + box.summed);
        const Complex z = walker.value();
        re += z.re, im += z.im;
    }
    if constexpr (TEAM > 1) {
        __shared__ double parts[2][TEAM];
        parts[0][threadIdx.x] = re, parts[1][threadIdx.x] = im;
        __syncthreads();
        if (threadIdx.x) return;
        for (int k = 1; k < TEAM; ++k) re += parts[0][k], im += parts[1][k];
    }
    start.store({Real(re), Real(im)}, start.offsets[0]);
}

// Along one axis of one array, with many loads in flight.
INLINE void plain_sums(const Box& box) {
    const Index element = Index(blockIdx.x) * BLOCK + threadIdx.x, stride = box.strides[box.kept][1];
    if (element >= box.count) return;
    Walker<true, 2> start{box};
    start.move_plainly(element);
    double re = 0, im = 0;
#pragma unroll 16
    for (int term = box.terms - 1; term >= 0; --term) {  // the last may still be in the cache
        const Complex z = *(const Complex*)(box.at[1] + start.offsets[1] + term * stride);
        re += z.re, im += z.im;
    }
    if (box.conjugate[1]) im = -im;
    const Complex sum = {Real(re * box.gain_re), Real(im * box.gain_re)};
    const Complex turned = {Real(-im * box.gain_im), Real(re * box.gain_im)};
    start.store(box.gain_im != 0 ? sum + turned : sum, start.offsets[0]);
}

#define KERNEL(name, ...) \
    extern "C" __global__ void __launch_bounds__(BLOCK) name(const __grid_constant__ Box box) { __VA_ARGS__(box); }
KERNEL(plain_copy, elementwise<true, 2>)
KERNEL(plain_product, elementwise<true, 3>)
KERNEL(plain_sum, plain_sums)
KERNEL(any_copy, elementwise<false, 2>)
KERNEL(any_product, elementwise<false, ARRAYS>)
KERNEL(sum_by_threads, sums<1>)
KERNEL(sum_by_blocks, sums<BLOCK>)
