// Transforms or filters whole lines in one pass over memory: a Stockham transform whose stages run in
// registers and meet in shared memory. It is compiled for each geometry, given as macros:
//
//   LENGTH, RADICES   the length of a line, and its factors, one a stage
//   THREADS, LINES    the threads that share a line, and the lines in a block
//   BLOCKS            the blocks that should fit a multiprocessor at once, which caps the registers
//   PITCH             the elements of shared memory for each line
//   COLUMNS           1 if adjacent lines are adjacent in memory, 0 if a line is contiguous
//   MODE              one of the modes below
//   TWIST             for the first of two passes over a longer line, that line's length; otherwise 1
//
// The roots of unity are computed, which a pass bound by memory has time for, so only a chirp has a table.

enum Mode {
    TRANSFORM,
    FILTER,   // multiplies by a response and transforms back before storing
    RFILTER,  // the same for a real row of twice the length, read as complex pairs
    CHIRP,    // transforms a shorter row of any length, as a filter between two products with a chirp
};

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

INLINE void wait_for_line() {
    if constexpr (!COLUMNS && 32 % THREADS == 0) __syncwarp();
    else __syncthreads();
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
    constexpr int ROOTS = DONE > 1 ? DONE * R : 0;
    part.butterflies(thread, [&](Complex(&v)[R], unsigned j) { butterfly<ROOTS>(v, j % DONE); });
    if constexpr (DONE * R == LENGTH) {
        finish(part);
    } else {
        // The first stage writes with its radix as the stride, which a gap makes odd: no bank conflicts.
        // Every later stride is a multiple of that radix, so the slots of a base and an offset just add.
        auto slot = [](unsigned i) {
            constexpr int first = radix(0, REVERSED);
            return (first % 2 ? i : i + i / first) * (COLUMNS ? LINES : 1);
        };
        if constexpr (S > 0 || REVERSED) wait_for_line();
        part.butterflies(thread, [&](Complex(&v)[R], unsigned j) {
            Complex* const base = shared + slot(j / DONE * DONE * R + j % DONE);
            UNROLLED(r, 0, R) base[slot(r * DONE)] = v[r]; END
        });
        wait_for_line();
        constexpr int NEXT = radix(S + 1, REVERSED);
        Part<NEXT> next;
        next.butterflies(thread, [&](Complex(&v)[NEXT], unsigned j) {
            const Complex* const base = shared + slot(j);
            UNROLLED(r, 0, NEXT) v[r] = base[slot(r * (LENGTH / NEXT))]; END
        });
        stages<S + 1, DONE * R, REVERSED>(next, thread, shared, finish);
    }
}

// Bins k and LENGTH - k of the packed row give those of the real row. This filters both, packs the result
// again, and conjugates it for the way back.
template <int R>
INLINE void filter_real(Part<R>& part, int thread, Complex* shared, const Complex* response) {
    wait_for_line();
    part.elements(thread, [&](Complex& value, int k) { shared[k] = value; });
    wait_for_line();
    part.butterflies(thread, [&](Complex(&v)[R], int j) {
        const Complex first = root<2 * LENGTH>(j);
        UNROLLED(r, 0, R)
            const int k = j + r * (LENGTH / R);
            const bool ends = r == 0 && j == 0;  // bin 0 and the Nyquist bin, which are real
            const Complex w = rotated<r, 2 * R>(first), mirror = conjugate(shared[ends ? 0 : LENGTH - k]);
            const Complex even = v[r] + mirror, odd = times_minus_i(v[r] - mirror) * w;
            Complex low = response[k], high = conjugate(response[LENGTH - k]);
            if (ends) low.im = high.im = 0;
            low = low * (even + odd), high = high * (even - odd);
            v[r] = conjugate(low + high) + times_minus_i(conjugate(low - high) * w);
        END
    });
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

    const Complex* const response = a.response + outer * a.response_outer + inner * a.response_inner;
    const Complex* const chirp = a.response + LENGTH;
    const int response_stride = COLUMNS ? a.response_stride : 1, row = a.outer_stride;

    // A backward transform is a forward one between two conjugations.
    const Real sign = a.backward ? -1 : 1, scale = MODE == RFILTER ? a.scale / 2 : a.scale;
    const Real scale_im = MODE == FILTER || MODE == RFILTER ? -scale : sign * scale;
    auto store = [&](auto& part) {
        if (!stores) return;
        part.elements(thread, [&](Complex value, int i) {
            if constexpr (MODE == CHIRP) {
                if (i >= LENGTH / 2 || i >= row) return;
                value = conjugate(value) * chirp[i];
            }
            dst[i * dst_stride] = {value.re * scale, value.im * scale_im};
        });
    };

    Part<radix(0, false)> first;
    first.elements(thread, [&](Complex& value, int i) {
        value = MODE != CHIRP || (i < LENGTH / 2 && i < row) ? src[i * src_stride] : Complex{};
    });
    first.elements(thread, [&](Complex& value, int i) {
        if constexpr (MODE == TRANSFORM || MODE == CHIRP) value.im *= sign;
        if (MODE == CHIRP && i < LENGTH / 2) value = value * chirp[min(i, row - 1)];
    });
    stages<0, 1, false>(first, thread, shared, [&](auto& last) {
        constexpr int R = radix(0, true);
        if constexpr (MODE == RFILTER) {
            filter_real(last, thread, shared, response);
        } else if constexpr (MODE != TRANSFORM) {
            last.elements(thread, [&](Complex& v, int i) { v = conjugate(v * response[i * response_stride]); });
        } else if constexpr (TWIST > 1) {
            last.butterflies(thread, [&](Complex(&v)[R], int j) {
                const Complex w = root<TWIST>(middle * j);
                v[0] = v[0] * w;
                UNROLLED(r, 1, R) v[r] = v[r] * w * power<TWIST, r>(middle * (LENGTH / R)); END
            });
        }
        // The last stage leaves a thread just the elements that the reversed stages begin with.
        if constexpr (MODE == TRANSFORM) store(last);
        else stages<0, 1, true>(last, thread, shared, store);
    });
}
