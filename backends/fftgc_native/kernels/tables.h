// Aligned tables, and the roots of unity that fill them.
#pragma once

#include <cmath>
#include <cstdlib>
#include <limits>
#include <new>
#include <type_traits>

#include "../executor/stage.h"

namespace fftgc::kernels {

// Sized when a stage is made, so that it can be counted, and allocated at the commit.
template <class T>
class Table {
public:
    void plan(size_t count, Needs& needs) {
        bytes_ = whole_lines(count * sizeof(T));
        needs.tables += bytes_;
    }

    T* allocate() {
        if (bytes_ == 0) return nullptr;
        void* memory = nullptr;
        if (posix_memalign(&memory, kCacheLine, bytes_) != 0) throw std::bad_alloc();
        data_.reset(static_cast<T*>(memory));
        return data_.get();
    }

    T* data() const { return data_.get(); }

private:
    struct Free {
        void operator()(T* p) const { std::free(p); }
    };
    size_t bytes_ = 0;
    std::unique_ptr<T, Free> data_;
};

// exp(-2 pi i k / n) for k < n, as the product of two entries of short tables. These have more precision
// than T, so the result is as good as a direct evaluation and much quicker.
template <class T>
class Roots {
public:
    explicit Roots(size_t n) {
        while ((size_t(1) << 2 * shift_) < n) ++shift_;
        const size_t step = size_t(1) << shift_;
        fine_ = powers(step, 1, n);
        coarse_ = powers(ceil_div(n, step), step, n);
    }

    // Writes the real part to out[0] and the imaginary part to out[gap].
    void write(size_t k, T* out, size_t gap = 1) const {
        const Root root = product(coarse_[k >> shift_], fine_[k & (fine_.size() - 1)]);
        out[0] = rounded(root.re);
        out[gap] = rounded(root.im);
    }

private:
    using Wide = std::conditional_t<sizeof(T) == 4, double, long double>;
    struct Root {
        Wide re, im;
    };

    static constexpr bool kRoomy = std::numeric_limits<Wide>::digits >= std::numeric_limits<T>::digits + 11;

    static Root product(Root a, Root b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

    // Sines and cosines are most of a short commit. Where Wide has bits to spare, they are taken only for
    // indices with one octal digit that is not 0, and the other entries are products of those.
    static std::vector<Root> powers(size_t count, size_t step, size_t n) {
        std::vector<Root> table(count);
        for (size_t k = 0, unit = 1; k < count; ++k) {
            if (k == 8 * unit) unit = k;
            const size_t rest = kRoomy ? k % unit : 0;
            table[k] = rest ? product(table[k - rest], table[rest]) : evaluate(k * step, n);
        }
        return table;
    }

    // Reduced to an eighth of a turn in integers: exact, and the range where sin and cos are fast.
    static Root evaluate(size_t k, size_t n) {
        const size_t quarters = (8 * k + n) / (2 * n);
        const Wide angle = Wide(1.57079632679489661923132169163975L) * (Wide(4 * k) - Wide(quarters * n)) / n;
        Root root{std::cos(angle), -std::sin(angle)};
        for (size_t i = 0; i < quarters; ++i) root = {root.im, -root.re};
        return root;
    }

    // Quarter turns come out exact.
    static T rounded(Wide x) {
        return std::abs(x) < (kRoomy ? 32 : 8) * std::numeric_limits<Wide>::epsilon() ? T(0) : T(x);
    }

    int shift_ = 0;
    std::vector<Root> coarse_, fine_;
};

}  // namespace fftgc::kernels
