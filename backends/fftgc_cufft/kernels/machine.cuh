// All that a fused kernel knows of the GPU itself. The tests replace this file, to run kernels on the host.
// THREADS, BLOCKS and CLUSTER are macros: the threads of a block, the blocks that should fit a multiprocessor
// at once, and the blocks that share a tile.

template <typename To, typename From>
INLINE To same_bits(From from) {
    To to = {};
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

// Accesses under a condition are predicated by hand. The compiler would branch round each one, and a thread
// would then wait for its loads one after the other.
#define IF(instruction) "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p " instruction "; }"
#define LOAD_IF(space)                                                                                  \
    if constexpr (sizeof(T) == 1)                                                                       \
        asm("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p ld." space ".u8 %0, [%2]; }" : "+r"(w.x) : IN);   \
    if constexpr (sizeof(T) == 2)                                                                       \
        asm("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p ld." space ".u16 %0, [%2]; }" : "+r"(w.x) : IN);  \
    if constexpr (sizeof(T) == 4)                                                                       \
        asm("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p ld." space ".b32 %0, [%2]; }" : "+r"(w.x) : IN);  \
    if constexpr (sizeof(T) == 8)                                                                       \
        asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld." space ".v2.b32 {%0, %1}, [%3]; }"            \
            : "+r"(w.x), "+r"(w.y) : IN);                                                               \
    if constexpr (sizeof(T) == 16)                                                                      \
        asm("{ .reg .pred p; setp.ne.b32 p, %4, 0; @p ld." space ".v4.b32 {%0, %1, %2, %3}, [%5]; }"    \
            : "+r"(w.x), "+r"(w.y), "+r"(w.z), "+r"(w.w) : IN);
#define IN "r"(int(wanted)), "l"(at)

// A FIXED array is one that the kernel never writes to. What is STREAMED is the first to leave the caches.
enum Access { PLAIN, FIXED, STREAMED };

// Zero unless it is `wanted`.
template <typename T, Access HOW>
INLINE T load_if(bool wanted, const char* at) {
    uint4 w = {};
    if constexpr (HOW == FIXED) {
        LOAD_IF("global.nc")
    } else if constexpr (HOW == STREAMED) {
        LOAD_IF("global.cs")
    } else {
        LOAD_IF("global")
    }
    return same_bits<T>(w);
}

#define STORE_IF(space)                                                                                  \
    if constexpr (sizeof(T) == 2) asm volatile(IF("st." space ".u16 [%1], %2") ::IN, "r"(w.x));          \
    if constexpr (sizeof(T) == 4) asm volatile(IF("st." space ".b32 [%1], %2") ::IN, "r"(w.x));          \
    if constexpr (sizeof(T) == 8)                                                                        \
        asm volatile(IF("st." space ".v2.b32 [%1], {%2, %3}") ::IN, "r"(w.x), "r"(w.y));                 \
    if constexpr (sizeof(T) == 16)                                                                       \
        asm volatile(IF("st." space ".v4.b32 [%1], {%2, %3, %4, %5}") ::IN, "r"(w.x), "r"(w.y), "r"(w.z), \
                     "r"(w.w));

template <Access HOW, typename T>
INLINE void store_if(bool wanted, char* at, T value) {
    const uint4 w = same_bits<uint4>(value);
    if constexpr (HOW == STREAMED) {
        STORE_IF("global.cs")
    } else {
        STORE_IF("global")
    }
}

// Hides how a place was found. The compiler would otherwise add up all its terms again for each point.
INLINE char* settled(char* address) {
    asm("" : "+l"(address));
    return address;
}
INLINE int settled(int slot) {
    asm("" : "+r"(slot));
    return slot;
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
// A cluster's usual barrier waits for every earlier write to reach the whole GPU, which takes microseconds.
// So points that go to another block are counted on arrival, and those that it fetches need a local fence only.
__shared__ unsigned long long arrivals;
INLINE unsigned address_of(const void* shared) { return unsigned(__cvta_generic_to_shared(shared)); }

INLINE void arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
INLINE void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// After this, every block may read what the others have put in their own shared memory.
INLINE void meet_cluster() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
#else
    asm volatile("fence.acq_rel.cluster;" ::: "memory");
#endif
    arrive(), wait_for_cluster();
}

// Other blocks may send points once the cluster has met after this.
INLINE void expect_points() {
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::
                         "r"(address_of(&arrivals)) : "memory");
    }
}

INLINE void wait_for_points(unsigned count) {
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address_of(&arrivals)),
                     "r"(count * unsigned(sizeof(Complex))) : "memory");
    }
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::
            "r"(address_of(&arrivals)) : "memory");
}

// A slot of another block's part of the tile.
struct Remote {
    unsigned address, counter;
#define ACCESS(type, constraint)                                                                         \
    INLINE operator Complex() const {                                                                    \
        Complex z;                                                                                       \
        asm volatile("ld.shared::cluster.v2." type " {%0, %1}, [%2];"                                    \
                     : "=" constraint(z.re), "=" constraint(z.im) : "r"(address));                       \
        return z;                                                                                        \
    }                                                                                                    \
    INLINE void operator=(Complex z) const {                                                             \
        asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v2." type                    \
                     " [%0], {%1, %2}, [%3];" ::"r"(address), constraint(z.re), constraint(z.im),        \
                     "r"(counter));                                                                      \
    }
#define ACCESS_float ACCESS("f32", "f")
#define ACCESS_double ACCESS("f64", "d")
#define JOINED(a, b) a##b
#define ACCESS_OF(real) JOINED(ACCESS_, real)
    ACCESS_OF(REAL)
};

INLINE Remote remote(const Place& p, unsigned rank, unsigned slot) {
    auto there = [&](const void* here) {
        unsigned address;
        asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(address_of(here)), "r"(rank));
        return address;
    };
    return {there(p.tile) + slot * unsigned(sizeof(Complex)), there(&arrivals)};
}
#else
#define CLUSTER_SIZE
INLINE void wait_for_cluster() {}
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
        name##_stages({arguments, tile, tile_of(arguments, blockIdx.x / CLUSTER), blockIdx.x % CLUSTER}); \
    }                                                                                            \
    INLINE void name##_stages(const Place& p)

// In a pipeline, a block counts its tile once all that it has stored is visible to the whole GPU.
INLINE void count_tile(unsigned* counter) {
    __syncthreads();
    if (threadIdx.x == 0) asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}

// Waits for so many tiles. It returns `slab`, from which the addresses follow, so no load can move before it.
INLINE unsigned once_counted(const unsigned* counter, unsigned tiles, unsigned slab) {
    for (unsigned count = threadIdx.x ? tiles : 0; count < tiles;)
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
    __syncthreads();
    asm volatile("" : "+r"(slab) : : "memory");
    return slab;
}

// The kernel that is launched before a pipeline, as one block.
#define CLEARING(name, a, counters, count)                                          \
    extern "C" __global__ void name(const __grid_constant__ Arguments a) {          \
        for (unsigned k = threadIdx.x; k < count; k += blockDim.x) (counters)[k] = 0; \
    }
