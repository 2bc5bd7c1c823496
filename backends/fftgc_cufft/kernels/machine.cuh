// All that a fused kernel knows of the GPU itself. The tests replace this file, to run kernels on the host.
// THREADS, BLOCKS and CLUSTER are macros: the threads of a block, the blocks that should fit a multiprocessor
// at once, and the blocks that share a tile.

INLINE float float_of_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

template <typename T>
INLINE T read_only(const T* at) {
    auto as = [&](auto bits) {
        bits = __ldg((const decltype(bits)*)at);
        T value;
        memcpy(&value, &bits, sizeof(T));
        return value;
    };
    if constexpr (sizeof(T) == 1) return as(char());
    else if constexpr (sizeof(T) == 2) return as(short());
    else if constexpr (sizeof(T) == 4) return as(float());
    else if constexpr (sizeof(T) == 8) return as(float2());
    else return as(double2());
}

struct Arguments;
struct Place {
    const Arguments& arguments;
    Complex* tile;          // this block's part
    unsigned number, rank;  // of the tile, and of this block in its cluster
};

INLINE void meet() { __syncthreads(); }

#if CLUSTER > 1
#define CLUSTER_SIZE __cluster_dims__(CLUSTER, 1, 1)
INLINE void meet_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
// Without waiting for this thread's writes to arrive.
INLINE void meet_cluster_lightly() {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// A slot of another block's part of the tile.
struct Remote {
    unsigned address;
#define ACCESS(type, constraint)                                                                        \
    INLINE void get(Complex& z) const {                                                                 \
        asm volatile("ld.shared::cluster.v2." type " {%0, %1}, [%2];"                                   \
                     : "=" constraint(z.re), "=" constraint(z.im) : "r"(address));                      \
    }                                                                                                   \
    INLINE void operator=(Complex z) const {                                                            \
        asm volatile("st.shared::cluster.v2." type " [%0], {%1, %2};" ::"r"(address), constraint(z.re), \
                     constraint(z.im));                                                                 \
    }
#define ACCESS_float ACCESS("f32", "f")
#define ACCESS_double ACCESS("f64", "d")
#define JOINED(a, b) a##b
#define ACCESS_OF(real) JOINED(ACCESS_, real)
    ACCESS_OF(REAL)
    INLINE operator Complex() const {
        Complex z;
        get(z);
        return z;
    }
};

INLINE Remote remote(const Place& p, unsigned rank, unsigned slot) {
    unsigned start;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(start) : "r"(unsigned(__cvta_generic_to_shared(p.tile))), "r"(rank));
    return {start + slot * unsigned(sizeof(Complex))};
}
#else
#define CLUSTER_SIZE
#endif

template <typename Stage>
INLINE void run_as(const Place& p, unsigned thread);

template <typename Stage>
INLINE void run(const Place& p) {
    __builtin_assume(threadIdx.x < THREADS);
    run_as<Stage>(p, threadIdx.x);
}

#define KERNEL(name, p)                                                                          \
    INLINE void name##_stages(const Place& p);                                                   \
    extern "C" __global__ void CLUSTER_SIZE __launch_bounds__(THREADS, BLOCKS)                   \
        name(const __grid_constant__ Arguments arguments) {                                      \
        extern __shared__ Complex tile[];                                                        \
        name##_stages({arguments, tile, blockIdx.x / CLUSTER, blockIdx.x % CLUSTER});            \
    }                                                                                            \
    INLINE void name##_stages(const Place& p)
