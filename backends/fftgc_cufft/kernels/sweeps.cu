// The passes around the vendor's transforms. They suit every shape, so they are compiled once.

constexpr int BLOCK = 256, EACH = 4, TILE = 32;

// Calls store(i, load(i)) for each i below count, with several loads in flight.
template <typename T, typename Load, typename Store>
INLINE void sweep(Index count, Load load, Store store) {
    const Index first = Index(blockIdx.x) * (BLOCK * EACH) + threadIdx.x;
    T values[EACH];
#pragma unroll
    for (int k = 0; k < EACH; ++k)
        if (first + k * BLOCK < count) values[k] = load(first + k * BLOCK);
#pragma unroll
    for (int k = 0; k < EACH; ++k)
        if (first + k * BLOCK < count) store(first + k * BLOCK, values[k]);
}

struct Common {
    const void* src;
    void* dst;
    double scale, scale_im;  // the scale of a core is real, so the second is never read
};

struct Scale : Common {
    Index reals;
};

extern "C" __global__ void __launch_bounds__(BLOCK) scale(const Scale a) {
    sweep<Complex>(
        a.reals / 2, [&](Index i) { return ((const Complex*)a.src)[i]; },
        [&](Index i, Complex value) { ((Complex*)a.dst)[i] = value * Real(a.scale); });
    if (a.reals % 2 && blockIdx.x == 0 && threadIdx.x == 0)
        ((Real*)a.dst)[a.reals - 1] = ((const Real*)a.src)[a.reals - 1] * Real(a.scale);
}

// The spectrum is (outer, n0, n1, bins, inner), and `planes` is 2 if the last bin is the Nyquist one.
struct Hermitian : Common {
    Index count, n0, n1, bins, inner, planes;
};

extern "C" __global__ void __launch_bounds__(BLOCK) hermitian(const Hermitian a) {
    Index rest = Index(blockIdx.x) * BLOCK + threadIdx.x;
    if (rest >= a.count) return;
    const Index inner = split(rest, a.inner), bin = split(rest, a.planes) * (a.bins - 1);
    const Index k1 = split(rest, a.n1), k0 = split(rest, a.n0);
    auto at = [&](Index i0, Index i1) {
        return (Complex*)a.dst + (((rest * a.n0 + i0) * a.n1 + i1) * a.bins + bin) * a.inner + inner;
    };
    Complex *mine = at(k0, k1), *mirror = at(k0 ? a.n0 - k0 : 0, k1 ? a.n1 - k1 : 0);
    if (mine == mirror) {
        mine->im = 0;
    } else if (mine < mirror) {
        *mine = *mine * Real(0.5) + conjugate(*mirror) * Real(0.5);
        *mirror = conjugate(*mine);
    }
}

// Matrices of rows x columns, each stored transposed.
struct Transpose : Common {
    Index matrices, rows, columns, src_matrix, src_row, dst_matrix, dst_row;
};

template <typename T>
INLINE void transpose_tiles(const Transpose& a) {
    __shared__ T tile[TILE][TILE + 1];
    Index matrix = blockIdx.x;
    const Index column = split(matrix, (a.columns + TILE - 1) / TILE) * TILE;
    const Index row = split(matrix, (a.rows + TILE - 1) / TILE) * TILE;
    const int x = threadIdx.x % TILE, y = threadIdx.x / TILE;
    const T* src = (const T*)a.src + matrix * a.src_matrix + row * a.src_row + column + x;
    T* dst = (T*)a.dst + matrix * a.dst_matrix + column * a.dst_row + row + x;
#pragma unroll
    for (int k = y; k < TILE; k += BLOCK / TILE)
        if (row + k < a.rows && column + x < a.columns) tile[k][x] = src[k * a.src_row];
    __syncthreads();
#pragma unroll
    for (int k = y; k < TILE; k += BLOCK / TILE)
        if (column + k < a.columns && row + x < a.rows) dst[k * a.dst_row] = tile[x][k] * Real(a.scale);
}

// For matrices too narrow to fill a tile. Threads walk along the long side, and the cache does the rest.
template <typename T>
INLINE void transpose_narrow(const Transpose& a) {
    const bool along_dst = a.rows <= a.columns;
    auto offset = [&](Index i, bool in_dst) {
        const Index fast = split(i, along_dst ? a.rows : a.columns), slow = split(i, along_dst ? a.columns : a.rows);
        const Index row = along_dst ? fast : slow, column = along_dst ? slow : fast;
        return in_dst ? i * a.dst_matrix + column * a.dst_row + row : i * a.src_matrix + row * a.src_row + column;
    };
    sweep<T>(
        a.matrices * a.rows * a.columns, [&](Index i) { return ((const T*)a.src)[offset(i, false)]; },
        [&](Index i, T value) { ((T*)a.dst)[offset(i, true)] = value * Real(a.scale); });
}

#define TRANSPOSE(name, function) \
    extern "C" __global__ void __launch_bounds__(BLOCK) name(const Transpose a) { function(a); }
TRANSPOSE(tiles_real, transpose_tiles<Real>)
TRANSPOSE(tiles_complex, transpose_tiles<Complex>)
TRANSPOSE(narrow_real, transpose_narrow<Real>)
TRANSPOSE(narrow_complex, transpose_narrow<Complex>)
