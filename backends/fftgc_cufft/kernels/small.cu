// A whole small transform in one launch, along any axes. Lengths and strides are arguments, so one compilation
// for each precision serves every shape. fftgc_cufft/small.py fills them in.
//
// A block takes a tile with all of each transformed axis. Each stage is a step of Stockham's algorithm, from one
// half of shared memory to the other. A real transform is a complex one of the same length.

constexpr int MOST_AXES = 6, MOST_STAGES = 14, AT_ONCE = 4;

struct Divisor {
    unsigned value, reciprocal;  // 2^31 / value, rounded up
    INLINE unsigned of(unsigned n) const { return __umulhi(2 * n, reciprocal); }
    INLINE unsigned take(unsigned& n) const {
        const unsigned whole = n;
        n = of(whole);
        return whole - n * value;
    }
};

struct Axis {
    Divisor extent, tiles;  // its length in a tile, and how many tiles lie along it
    int lengths[2], strides[2];  // in the source and in the destination
    int doubled;                 // the last bin of weight 2
};

struct Stage {
    int radix;
    Divisor apart, done, stride;  // slots between a butterfly's inputs, its outputs, and neighbours on its axis
    Divisor turn;                 // the length of the transforms that it completes
};

struct Arguments {
    char* at[2];
    double scale, unused;
    int points, sign, axis_count, stage_count, is_real[2];
    int has_real_ends;  // it is a real transform along one axis, whose first and last bins are real
    float doubling;     // the factor for a bin that stands for its mirror image too
    Axis axes[MOST_AXES];  // the fastest first
    Stage stages[MOST_STAGES];
};

INLINE unsigned padded(unsigned slot) { return slot + slot / 16; }

// Finds the elements for AT_ONCE slots of the tile. Their weight is 0 if they lie outside the array, and 2
// for a bin that stands for its mirror image too.
struct Elements {
    int offsets[AT_ONCE] = {}, weights[AT_ONCE];
    INLINE Elements(const Arguments& a, int side, unsigned first) {
        unsigned slots[AT_ONCE], tile = blockIdx.x;
        EACH(e, AT_ONCE) slots[e] = first + e * blockDim.x, weights[e] = slots[e] < a.points;
#pragma unroll 1
        for (int k = 0; k < a.axis_count; ++k) {
            const Axis& axis = a.axes[k];
            const int corner = axis.tiles.take(tile) * axis.extent.value;
            EACH(e, AT_ONCE) {
                const int i = corner + axis.extent.take(slots[e]);
                offsets[e] += unsigned(i) * axis.strides[side];
                weights[e] *= i >= axis.lengths[side] ? 0 : 1 + (i && i <= axis.doubled && !a.is_real[side]);
            }
        }
    }
};

INLINE void load(const Arguments& a, Complex* tile) {
    for (unsigned first = threadIdx.x; first < a.points; first += AT_ONCE * blockDim.x) {
        const Elements found(a, 0, first);
        Complex z[AT_ONCE];
        EACH(e, AT_ONCE) {
            const char* at = a.at[0] + (found.weights[e] ? found.offsets[e] : 0);
            z[e] = a.is_real[0] ? Complex{*(const Real*)at, 0} : *(const Complex*)at;
        }
        EACH(e, AT_ONCE) {
            const unsigned slot = first + e * blockDim.x;
            if (a.has_real_ends && found.weights[e] == 1) z[e].im = 0;
            const Real gain = found.weights[e] == 2 ? a.doubling : 1;
            const Complex value = {z[e].re * gain, z[e].im * (gain * a.sign)};
            if (slot < a.points) tile[padded(slot)] = found.weights[e] ? value : Complex{};
        }
    }
}

INLINE void store(const Arguments& a, const Complex* tile) {
    const Real scale = a.scale;
    for (unsigned first = threadIdx.x; first < a.points; first += AT_ONCE * blockDim.x) {
        const Elements found(a, 1, first);
        EACH(e, AT_ONCE) {
            if (!found.weights[e]) continue;
            const Real gain = found.weights[e] == 2 ? scale * a.doubling : scale;
            const Complex z = tile[padded(first + e * blockDim.x)] * gain;
            char* at = a.at[1] + found.offsets[e];
            if (a.is_real[1]) *(Real*)at = z.re;
            else *(Complex*)at = {z.re, a.has_real_ends && found.weights[e] == 1 ? 0 : z.im * a.sign};
        }
    }
}

INLINE Complex root_of(unsigned k, Divisor turn) {
    const unsigned quarters = turn.of(4 * k + turn.value / 2);
    return quarter_turns(turned(int(quarters * turn.value - 4 * k) * (Real(QUARTER_TURN) / turn.value)), quarters);
}

template <int R>
INLINE void butterflies(const Stage& stage, unsigned points, const Complex* from, Complex* to) {
    for (unsigned item = threadIdx.x; item < points / R; item += blockDim.x) {
        const unsigned first = item + stage.apart.of(item) * stage.apart.value * (R - 1);
        const unsigned low = item - stage.done.of(item) * stage.done.value, k = stage.stride.of(low);
        Complex v[R], w[R];
        EACH(r, R) v[r] = from[padded(first + r * stage.apart.value)];
        EACH(r, R) if (r) w[r] = r == 1 || r == 4 ? root_of(r * k, stage.turn) : w[r - 1] * w[1];
        transform<true, 1>(v, w);
        EACH(r, R) to[padded((item - low) * R + low + r * stage.done.value)] = v[r];
    }
}

// For a larger prime. Each thread sums one output, with a table of all the roots.
INLINE void sums(const Stage& stage, unsigned points, const Complex* from, Complex* to, Complex* roots) {
    const unsigned turn = stage.turn.value;
    for (unsigned k = threadIdx.x; k < turn; k += blockDim.x) roots[k] = root_of(k, stage.turn);
    __syncthreads();
    for (unsigned slot = threadIdx.x; slot < points; slot += blockDim.x) {
        unsigned along = stage.stride.of(slot);
        const unsigned bin = stage.turn.take(along);
        const unsigned item = along * stage.done.value + slot - stage.done.of(slot) * stage.done.value;
        const unsigned first = item + stage.apart.of(item) * stage.apart.value * (stage.radix - 1);
        Complex sum = {};
#pragma unroll 4
        for (unsigned r = 0, k = 0; r < stage.radix; ++r) {
            sum = sum + from[padded(first + r * stage.apart.value)] * roots[k];
            k = min(k + bin, k + bin - turn);
        }
        to[padded(slot)] = sum;
    }
}

extern "C" __global__ void __launch_bounds__(512) small(const __grid_constant__ Arguments a) {
    extern __shared__ Complex memory[];
    const unsigned size = padded(a.points);
    Complex *from = memory, *to = memory + size;
    load(a, from);
#pragma unroll 1
    for (int k = 0; k < a.stage_count; ++k) {
        const Stage stage = a.stages[k];
        __syncthreads();
        switch (stage.radix) {
            case 2: butterflies<2>(stage, a.points, from, to); break;
            case 3: butterflies<3>(stage, a.points, from, to); break;
            case 4: butterflies<4>(stage, a.points, from, to); break;
            case 5: butterflies<5>(stage, a.points, from, to); break;
            case 6: butterflies<6>(stage, a.points, from, to); break;
            case 7: butterflies<7>(stage, a.points, from, to); break;
            case 8: butterflies<8>(stage, a.points, from, to); break;
            default: sums(stage, a.points, from, to, memory + 2 * size);
        }
        Complex* const written = to;
        to = from, from = written;
    }
    __syncthreads();
    store(a, from);
}
