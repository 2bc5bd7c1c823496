// Linked into cuFFT's own kernel, where it scales each element by the macro SCALE as it is stored.
// cuFFT finds it by its name and by the vector type ELEMENT in its signature.

__device__ void store_scaled(void* dst, unsigned long long offset, ELEMENT value, void*, void*) {
    value.x *= REAL(SCALE);
    value.y *= REAL(SCALE);
    static_cast<ELEMENT*>(dst)[offset] = value;
}
