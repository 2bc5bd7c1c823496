// The usual box has contiguous rows in one precision, and goes to the SIMD code as a Map. Any other is cut
// into short runs along its last axis. Each run is loaded into a buffer in the L1 cache, worked on there by
// loops over contiguous numbers, and stored.
#include "box.h"

#include <optional>
#include <stdexcept>

#include "elementwise.h"
#include "formats.h"
#include "pool.h"
#include "stage.h"

namespace fftgc {
namespace {

constexpr size_t kRun = 512;
constexpr size_t kTermsOfMap = 6;  // of a sum, added in its own precision. So few lose less than an FFT does.
constexpr size_t kMostAxes = 72;   // NumPy's 64, and those that a chain of steps adds

// Steps through some axes of a box, keeping the address in each array.
class Odometer {
public:
    Odometer(const Box& box, size_t first, size_t end, Box::Addresses start, size_t position)
        : at(start), box_(box), first_(first), end_(end) {
        for (size_t axis = end; axis-- > first;) {
            index_[axis] = position ? position % box.shape[axis] : 0;
            if (position) position /= box.shape[axis];
            move(axis, ptrdiff_t(index_[axis]));
        }
    }

    // False after the last position.
    bool advance() {
        for (size_t axis = end_; axis-- > first_;) {
            if (++index_[axis] < box_.shape[axis]) return move(axis, 1), true;
            move(axis, 1 - ptrdiff_t(index_[axis]));
            index_[axis] = 0;
        }
        return false;
    }

    Box::Addresses at;

private:
    void move(size_t axis, ptrdiff_t steps) {
        for (size_t k = 0; k < box_.arrays.size(); ++k) at[k] += steps * box_.arrays[k].strides[axis];
    }

    const Box& box_;
    size_t first_, end_, index_[kMostAxes];
};

// The box as a Map over its last two axes, without its addresses and its size; nothing if it is not of that
// kind.
template <class T>
std::optional<kernels::Map<T>> as_map(const Box& box, const Box::Addresses& at, std::complex<double> gain) {
    kernels::Map<T> map{0, 0, box.arrays.size(), {}, T(gain.real()), T(gain.imag()), box.square, box.add};
    const size_t rank = box.shape.size();
    for (size_t k = 0; k < map.count; ++k) {
        const auto& [format, strides, conjugate, divide] = box.arrays[k];
        const bool is_complex = format.kind == 'c', repeats = k > 0 && strides.back() == 0;
        uintptr_t bits = reinterpret_cast<uintptr_t>(at[k]);
        for (ptrdiff_t stride : strides) bits |= stride;
        const bool is_mask = format.kind == 'b';
        const bool is_usual = (is_complex || format.kind == 'f') &&
                              size_t(format.size) == sizeof(T) << is_complex && !format.swapped &&
                              bits % sizeof(T) == 0;
        if (!(is_usual || is_mask) || divide || (strides.back() != format.size && !repeats)) return {};
        const ptrdiff_t stride = rank > box.summed + 1 ? strides[rank - 2] : 0;
        map.arrays[k] = {nullptr, stride, is_complex, repeats, conjugate, is_mask};
    }
    return map;
}

template <class T>
void run_map(kernels::Map<T>& map, const Box::Addresses& at, size_t rows, size_t length, Isa isa) {
    for (size_t k = 0; k < map.count; ++k) map.arrays[k].start = reinterpret_cast<T*>(at[k]);
    map.rows = rows, map.length = length;
    kernels::simd<T>(isa).map(map);
}

template <class T>
class Runner {
public:
    // With a map, the terms of a sum are computed by that.
    Runner(const Box& box, std::complex<double> gain, std::optional<kernels::Map<T>> map, Isa isa)
        : box_(box), gain_(gain), complex_(gain.imag() != 0), map_(map), isa_(isa) {
        for (size_t k = 1; k < box.arrays.size(); ++k) complex_ |= box.arrays[k].format.kind == 'c';
        // Real numbers for a complex array are widened as they are loaded, unless a factor is yet to come.
        const bool widens = !complex_ && !box.square && (box.add || box.arrays.size() <= 2);
        if (widens) complex_ = box.arrays[0].format.kind == 'c';
        if (map_) map_->arrays[0].is_complex = complex_ && !box.square;
    }

    void run(const Box::Addresses& at, size_t count) {
        const Strided& dst = box_.arrays[0];
        const bool complex = complex_ && !box_.square;
        T* const direct = box_.add || box_.square || box_.summed ? nullptr : in_place(dst, at[0], complex);
        T* const result = direct ? direct : values_;
        box_.summed ? sum(at, count) : compute(at, count, result);
        if (box_.add) {
            formats::load(dst.format, at[0], dst.strides.back(), count, complex, other_);
            for (size_t i = 0; i < reals(count); ++i) result[i] += other_[i];
        }
        if (!direct) formats::store(result, count, complex, dst.format, at[0], dst.strides.back());
    }

private:
    size_t reals(size_t count) const { return complex_ ? 2 * count : count; }

    // The run itself, if it is stored just as a buffer would hold it.
    static T* in_place(const Strided& array, char* at, bool complex) {
        const Format format = array.format;
        const bool same = format.kind == (complex ? 'c' : 'f') && size_t(format.size) == sizeof(T) << complex;
        const bool usable = same && !format.swapped && array.strides.back() == format.size &&
                            reinterpret_cast<uintptr_t>(at) % sizeof(T) == 0;
        return usable ? reinterpret_cast<T*>(at) : nullptr;
    }

    // The values of a run, which are in `buffer` unless they can be read where they are.
    static const T* read(const Strided& array, char* at, size_t count, bool complex, T* buffer) {
        const T* values = in_place(array, at, complex);
        if (!values)
            formats::load(array.format, at, array.strides.back(), count, complex, buffer), values = buffer;
        if (!array.conjugate || !complex) return values;
        for (size_t i = 0; i < count; ++i)
            buffer[2 * i] = values[2 * i], buffer[2 * i + 1] = -values[2 * i + 1];
        return buffer;
    }

    void compute(const Box::Addresses& at, size_t count, T* result) {
        if (box_.arrays.size() == 1) return void(std::fill_n(result, reals(count), T(0)));
        const T* values = read(box_.arrays[1], at[1], count, complex_, result);
        for (size_t k = 2; k < box_.arrays.size(); ++k, values = result)
            apply(box_.arrays[k], at[k], values, count, result);
        if (gain_.imag() != 0) {
            const T by[] = {T(gain_.real()), T(gain_.imag())};
            multiply(values, result, count, by, 0, T(1));
        } else if (gain_ != 1.0) {
            scale_reals(values, result, reals(count), T(gain_.real()));
        } else if (values != result) {
            std::copy_n(values, reals(count), result);
        }
        if (!box_.square) return;
        for (size_t i = 0; i < reals(count); ++i) other_[i] = result[i] * result[i];
        for (size_t i = 0; i < count; ++i)
            result[i] = complex_ ? other_[2 * i] + other_[2 * i + 1] : other_[i];
    }

    void apply(const Strided& factor, char* at, const T* values, size_t count, T* result) {
        const bool complex = factor.format.kind == 'c';
        const T* by = read(factor, at, count, complex, other_);
        if (complex && !factor.divide) return multiply(values, result, count, by, 1, T(1));
        if (complex) {
            using Complex = std::complex<T>;  // whose division neither overflows nor underflows early
            for (size_t i = 0; i < 2 * count; i += 2) {
                const Complex quotient = Complex(values[i], values[i + 1]) / Complex(by[i], by[i + 1]);
                result[i] = quotient.real(), result[i + 1] = quotient.imag();
            }
            return;
        }
        auto loop = [&](auto operation) {
            if (!complex_) return void(std::transform(values, values + count, by, result, operation));
            for (size_t i = 0; i < count; ++i) {
                const T re = operation(values[2 * i], by[i]), im = operation(values[2 * i + 1], by[i]);
                result[2 * i] = re, result[2 * i + 1] = im;
            }
        };
        factor.divide ? loop(std::divides<T>()) : loop(std::multiplies<T>());
    }

    // In double precision, so that the error of a long sum in single precision does not grow. A map first
    // adds up a few terms by itself, which is faster.
    void sum(const Box::Addresses& at, size_t count) {
        double totals[2 * kRun];
        std::fill_n(totals, reals(count), 0.0);
        Odometer terms(box_, 0, box_.summed, at, 0);
        for (bool has_more = true; has_more;) {
            for (size_t taken = 0; has_more && taken < (map_ ? kTermsOfMap : 1); ++taken) {
                Box::Addresses term = terms.at;
                term[0] = reinterpret_cast<char*>(values_);
                if (map_) map_->add = taken > 0;
                map_ ? run_map(*map_, term, 1, count, isa_) : compute(term, count, values_);
                has_more = terms.advance();
            }
            for (size_t i = 0; i < reals(count); ++i) totals[i] += values_[i];
        }
        std::copy_n(totals, reals(count), values_);
    }

    const Box& box_;
    std::complex<double> gain_;
    bool complex_;
    std::optional<kernels::Map<T>> map_;
    Isa isa_;
    alignas(kCacheLine) T values_[2 * kRun], other_[2 * kRun];
};

// If another array is contiguous along an earlier axis, the box transposes. Short runs then go down that axis
// one after the other, and together use the whole of the cache lines that each touches.
bool transposes(const Box& box) {
    const size_t rank = box.shape.size();
    if (rank - box.summed < 2 || box.arrays.size() < 2) return false;
    const std::vector<ptrdiff_t>& strides = box.arrays[1].strides;
    return strides[rank - 2] != 0 && std::abs(strides[rank - 2]) < std::abs(strides[rank - 1]);
}

// A task is some rows, or a part of a long one.
template <class T>
void run_as_map(const Box& box, const Box::Addresses& start, const kernels::Map<T>& whole, int threads,
                Isa isa) {
    constexpr size_t kTask = 4096;
    const size_t rank = box.shape.size(), planes_rank = rank - std::min<size_t>(rank, 2);
    const size_t length = box.shape[rank - 1], rows = rank > 1 ? box.shape[rank - 2] : 1;
    const size_t width = threads > 1 ? std::min(length, kTask) : length, across = ceil_div(length, width);
    const size_t height = threads > 1 ? kTask / width : rows, down = ceil_div(rows, height);
    size_t planes = 1;
    for (size_t axis = 0; axis < planes_rank; ++axis) planes *= box.shape[axis];

    parallel(threads, planes * down * across, [&](size_t begin, size_t end, int) {
        kernels::Map<T> map = whole;
        size_t row = begin / across % down * height, column = begin % across * width;
        Odometer odometer(box, 0, planes_rank, start, begin / across / down);
        for (size_t task = begin; task < end; ++task) {
            Box::Addresses at = odometer.at;
            for (size_t k = 0; k < map.count; ++k)
                at[k] +=
                    ptrdiff_t(row) * map.arrays[k].stride + ptrdiff_t(column) * box.arrays[k].strides.back();
            run_map(map, at, std::min(height, rows - row), std::min(width, length - column), isa);
            if ((column += width) < length) continue;
            column = 0;
            if ((row += height) >= rows) row = 0, odometer.advance();
        }
    });
}

template <class T>
void run_box(const Box& box, const Box::Addresses& start, std::complex<double> gain, int threads, Isa isa) {
    const size_t last = box.shape.size() - 1, length = box.shape[last];
    const bool by_columns = transposes(box);
    const size_t run = by_columns ? 64 : kRun, runs = ceil_div(length, run);
    size_t rows = 1, terms = 1;
    for (size_t axis = 0; axis < last; ++axis) (axis < box.summed ? terms : rows) *= box.shape[axis];
    threads = threads_worth_waking(threads, rows * terms * length * box.arrays[0].format.size);
    const std::optional<kernels::Map<T>> map = as_map<T>(box, start, gain);
    if (map && !box.summed) return run_as_map(box, start, *map, threads, isa);

    parallel(threads, rows * runs, [&](size_t begin, size_t end, int) {
        Runner<T> runner(box, gain, map, isa);
        size_t row = 0, index = 0;
        if (begin)
            row = by_columns ? begin % rows : begin / runs, index = by_columns ? begin / rows : begin % runs;
        Odometer odometer(box, box.summed, last, start, row);
        for (size_t task = begin; task < end; ++task) {
            Box::Addresses at = odometer.at;
            for (size_t k = 0; k < box.arrays.size(); ++k)
                at[k] += ptrdiff_t(index * run) * box.arrays[k].strides[last];
            runner.run(at, std::min(run, length - index * run));
            if (by_columns) {
                if (!odometer.advance()) ++index;
            } else if (++index == runs) {
                index = 0;
                odometer.advance();
            }
        }
    });
}

}  // namespace

Box Box::first_rows(size_t rows, size_t all) const {
    const std::vector<ptrdiff_t>& strides = arrays[0].strides;
    Box part = *this;
    size_t& length = part.shape[std::max_element(strides.begin(), strides.end()) - strides.begin()];
    length = length / all * rows;
    return part;
}

void Box::run(const Addresses& addresses, std::complex<double> scale, int threads, Isa isa) const {
    if (shape.size() > kMostAxes) throw std::length_error("the array has too many dimensions");
    std::complex<double> factor = gain;
    if (scaled) factor = scale.imag() == 0 && gain.imag() == 0 ? gain.real() * scale.real() : gain * scale;
    const Format format = arrays[0].format;
    const bool is_double = format.size == (format.kind == 'c' ? 16 : 8);
    (is_double ? run_box<double> : run_box<float>)(*this, addresses, factor, threads, isa);
}

}  // namespace fftgc
