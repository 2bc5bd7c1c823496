#include "elementwise.h"

#include "pool.h"
#include "stage.h"

#define FFTGC_CLONED __attribute__((target_clones("avx2", "default")))
#define FFTGC_INLINE inline __attribute__((always_inline))

namespace fftgc {
namespace {

template <class T>
FFTGC_INLINE void scale_loop(const T* src, T* dst, size_t count, T scale) {
#pragma GCC ivdep
    for (size_t i = 0; i < count; ++i) dst[i] = scale * src[i];
}

template <class T>
FFTGC_INLINE void product_loop(const T* src, T* dst, size_t count, const T* by, size_t step, T scale) {
#pragma GCC ivdep
    for (size_t k = 0; k < count; ++k) {
        const T re = src[2 * k], im = src[2 * k + 1];
        const T c = scale * by[2 * k * step], s = scale * by[2 * k * step + 1];
        dst[2 * k] = re * c - im * s;
        dst[2 * k + 1] = re * s + im * c;
    }
}

// The two usual steps are spelled out so that their loops vectorise.
template <class T>
FFTGC_INLINE void multiply_loop(const T* src, T* dst, size_t count, const T* by, size_t step, T scale) {
    if (step == 0) return product_loop(src, dst, count, by, 0, scale);
    if (step == 1) return product_loop(src, dst, count, by, 1, scale);
    product_loop(src, dst, count, by, step, scale);
}

template <class T>
class Elementwise final : public Stage {
public:
    explicit Elementwise(const Pass& pass) : size_(pass.outer * pass.points() * pass.inner) {
        threads_ = pass.threads_for(ceil_div(size_, kChunk));
        // Axes that the response walks as one are merged, which makes the runs as long as they can be.
        for (size_t i = pass.response.size(); i-- > 0;) {
            if (pass.lengths[i] == 1) continue;
            if (!axes_.empty() && pass.response[i] == axes_.back().length * axes_.back().step)
                axes_.back().length *= pass.lengths[i];
            else
                axes_.push_back({pass.lengths[i], pass.response[i]});
        }
        if (pass.op == Op::multiply && axes_.empty()) axes_.push_back({1, 0});
    }

    void run(const Call& call) const override {
        const T* src = static_cast<const T*>(call.src);
        T* dst = static_cast<T*>(call.dst);
        const T scale = T(call.scale);
        if (axes_.empty() && src == dst && scale == 1) return;
        parallel(threads_, ceil_div(size_, kChunk), [&](size_t begin, size_t end, int) {
            size_t at = begin * kChunk;
            const size_t stop = std::min(size_, end * kChunk);
            if (axes_.empty()) return scale_reals(src + 2 * at, dst + 2 * at, 2 * (stop - at), scale);
            while (at < stop) {
                const size_t count = std::min(stop - at, axes_[0].length - at % axes_[0].length);
                const T* by = static_cast<const T*>(call.response) + 2 * response_index(at);
                multiply(src + 2 * at, dst + 2 * at, count, by, axes_[0].step, scale);
                at += count;
            }
        });
    }

private:
    struct Axis {
        size_t length, step;
    };
    static constexpr size_t kChunk = 4096;

    size_t response_index(size_t element) const {
        size_t index = 0;
        for (const Axis& axis : axes_) {
            index += element % axis.length * axis.step;
            element /= axis.length;
        }
        return index;
    }

    size_t size_;
    int threads_;
    std::vector<Axis> axes_;  // fastest first; none for a copy
};

}  // namespace

FFTGC_CLONED void scale_reals(const float* src, float* dst, size_t count, float scale) {
    scale_loop(src, dst, count, scale);
}

FFTGC_CLONED void scale_reals(const double* src, double* dst, size_t count, double scale) {
    scale_loop(src, dst, count, scale);
}

FFTGC_CLONED void multiply(const float* src, float* dst, size_t count, const float* by, size_t step,
                           float scale) {
    multiply_loop(src, dst, count, by, step, scale);
}

FFTGC_CLONED void multiply(const double* src, double* dst, size_t count, const double* by, size_t step,
                           double scale) {
    multiply_loop(src, dst, count, by, step, scale);
}

StagePtr make_elementwise(const Pass& pass) { return make_stage<Elementwise>(pass); }

}  // namespace fftgc
