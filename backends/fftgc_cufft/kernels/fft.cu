// Transforms or filters whole lines in one pass over memory: a Stockham transform whose stages run in
// registers and meet in shared memory. It is compiled for each geometry, given as macros:
//
//   LENGTH, RADICES   the length of a line, and its factors, one a stage
//   THREADS, LINES    the threads that share a line, and the lines in a block
//   BLOCKS            the blocks that should fit a multiprocessor at once, which caps the registers
//   AHEAD             how many blocks ahead to fetch into the L2 cache, or 0
//   PITCH             the elements of shared memory for each line
//   COLUMNS           1 if adjacent lines are adjacent in memory, 0 if a line is contiguous
//   FILTER            1 to multiply by a response and transform back before storing
//   TWIST             for the first of two passes over a longer line, that line's length; otherwise 0
//
// There are no tables: the roots of unity are computed, which a pass bound by memory has time for.

struct Arguments {
    const Complex* src;
    Complex* dst;
    const Complex* response;
    double scale;
    Index backward;
    // Line (outer, middle, inner) starts at outer * outer_stride + middle * its stride + inner.
    Index lines, middles, inners, outer_stride;
    Index src_middle, src_stride, dst_middle, dst_stride;
    Index response_outer, response_stride, response_inner;
};

__device__ constexpr int radix(int stage, bool reversed) {
    const int radices[] = {RADICES};
    return radices[reversed ? sizeof(radices) / sizeof(int) - 1 - stage : stage];
}

// exp(-2 pi i k / M) for 0 <= k < M. Centring k halves the rounding error of the angle.
template <int M>
INLINE Complex root(int k) {
    const Real turns = Real(2 * k > M ? M - k : -k) * 2 / M;
    Complex w;
    if constexpr (sizeof(Real) == 4) sincospif(turns, (float*)&w.im, (float*)&w.re);
    else sincospi(turns, (double*)&w.im, (double*)&w.re);
    return w;
}

// v[r] *= root(k r). Powers of 4 are computed afresh, so that no error passes through many products.
template <int M, int R>
INLINE void twiddle(Complex (&v)[R], int k) {
    Complex w[R];
    UNROLLED(r, 1, R)
        constexpr int base = r >= 16 ? 16 : r >= 4 ? 4 : 1, low = r % base ? r % base : base;
        if constexpr (r == base) w[r] = root<M>(k * r);
        else w[r] = w[r - low] * w[low];
        v[r] = v[r] * w[r];
    END
}

// A thread's part of a stage of radix R: butterflies j, j + THREADS, ..., on elements j + r * SPAN.
template <int R>
struct Part {
    static constexpr int SPAN = LENGTH / R, COUNT = (SPAN + THREADS - 1) / THREADS;
    Complex v[COUNT][R];

    template <typename F>
    INLINE void butterflies(int thread, F body) {
        UNROLLED(b, 0, COUNT)
            const int j = thread + b * THREADS;
            if ((b + 1) * THREADS <= SPAN || j < SPAN) body(v[b], j);
        END
    }

    template <typename F>
    INLINE void elements(int thread, F body) {
        butterflies(thread, [&](Complex(&u)[R], int j) { UNROLLED(r, 0, R) body(u[r], j + r * SPAN); END });
    }
};

// Runs the stages from S on, and hands the last one's part to finish. DONE is the product of those before.
template <int S, int DONE, bool REVERSED, int R, typename F>
INLINE void stages(Part<R>& part, int thread, Complex* shared, F finish) {
    part.butterflies(thread, [&](Complex(&v)[R], int j) {
        if constexpr (DONE > 1) twiddle<DONE * R>(v, j % DONE);
        butterfly(v);
    });
    if constexpr (DONE * R == LENGTH) {
        finish(part);
    } else {
        // The first stage writes with its radix as the stride, which a gap makes odd: no bank conflicts.
        auto slot = [&](unsigned i) -> Complex& {
            constexpr int first = radix(0, REVERSED);
            return shared[(first % 2 ? i : i + i / first) * (COLUMNS ? LINES : 1)];
        };
        auto wait = [] {
            if constexpr (!COLUMNS && 32 % THREADS == 0) __syncwarp();
            else __syncthreads();
        };
        if constexpr (S > 0 || REVERSED) wait();
        part.butterflies(thread, [&](Complex(&v)[R], int j) {
            UNROLLED(r, 0, R) slot(j / DONE * DONE * R + j % DONE + r * DONE) = v[r]; END
        });
        wait();
        Part<radix(S + 1, REVERSED)> next;
        next.elements(thread, [&](Complex& value, int i) { value = slot(i); });
        stages<S + 1, DONE * R, REVERSED>(next, thread, shared, finish);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS * LINES, BLOCKS) transform(const Arguments a) {
    extern __shared__ Complex memory[];
    const unsigned thread = COLUMNS ? threadIdx.x / LINES : threadIdx.x % THREADS;
    const unsigned local = COLUMNS ? threadIdx.x % LINES : threadIdx.x / THREADS;
    Complex* const shared = memory + local * (COLUMNS ? 1 : PITCH);

    // Threads past the end redo the last line, so that they reach every barrier, and store nothing.
    const bool stores = blockIdx.x * LINES + local < a.lines;
    const unsigned line = stores ? blockIdx.x * LINES + local : a.lines - 1;
    const unsigned group = COLUMNS ? line / unsigned(a.inners) : line;
    const unsigned outer = COLUMNS ? group / unsigned(a.middles) : line;
    const unsigned inner = COLUMNS ? line - group * unsigned(a.inners) : 0;
    const unsigned middle = COLUMNS ? group - outer * unsigned(a.middles) : 0;
    const Complex* const src = a.src + outer * a.outer_stride + middle * a.src_middle + inner;
    Complex* const dst = a.dst + outer * a.outer_stride + middle * a.dst_middle + inner;
    const Index src_stride = COLUMNS ? a.src_stride : 1, dst_stride = COLUMNS ? a.dst_stride : 1;

    // A backward transform is a forward one between two conjugations.
    const Real scale = a.scale, sign_in = a.backward ? -1 : 1, sign_out = FILTER || a.backward ? -scale : scale;
    auto store = [&](auto& part) {
        if (!stores) return;
        part.elements(thread, [&](Complex& value, int i) {
            dst[i * dst_stride] = {value.re * scale, value.im * sign_out};
        });
    };

    Part<radix(0, false)> first;
    first.elements(thread, [&](Complex& value, int i) { value = src[i * src_stride]; });
#if AHEAD
    // Few blocks fit a multiprocessor when lines are long, too few to hide the latency of memory.
    if ((COLUMNS ? inner : line) - local + (AHEAD + 1) * LINES <= (COLUMNS ? a.inners : a.lines)) {
        constexpr int STEP = COLUMNS ? 1 : 64 / sizeof(Complex), COUNT = COLUMNS ? LENGTH : LENGTH * LINES;
        const Complex* const ahead = src + (AHEAD * LINES - int(local)) * (COLUMNS ? 1 : LENGTH);
#pragma unroll
        for (int i = threadIdx.x * STEP; i < COUNT; i += THREADS * LINES * STEP)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(ahead + i * src_stride));
    }
#endif
    if constexpr (!FILTER) first.elements(thread, [&](Complex& value, int) { value.im *= sign_in; });
    stages<0, 1, false>(first, thread, shared, [&](auto& last) {
#if FILTER
        // The last stage leaves a thread just the elements that the reversed stages begin with.
        const Complex* const response = a.response + outer * a.response_outer + inner * a.response_inner;
        const int stride = a.response_stride;
        last.elements(thread, [&](Complex& value, int i) { value = conjugate(value * response[i * stride]); });
        stages<0, 1, true>(last, thread, shared, store);
#else
#if TWIST
        constexpr int R = radix(0, true);
        last.butterflies(thread, [&](Complex(&v)[R], int j) {
            twiddle<TWIST>(v, middle * (LENGTH / R));
            const Complex w = root<TWIST>(middle * j);
            UNROLLED(r, 0, R) v[r] = v[r] * w; END
        });
#endif
        store(last);
#endif
    });
}
