#include "line_tables.h"

#include "convolution_tables.h"

namespace fftgc::kernels {
namespace {

size_t matrix_entries(size_t radix) { return radix / 2 * round_up(radix / 2, kLoopedBins); }

}  // namespace

template <class T>
struct LineTables<T>::ConvolutionTables {
    ConvolutionTables(size_t points, Method method, Isa isa, Needs& needs)
        : radix(points), inner({method.length}, isa, needs, false) {
        spectrum.plan(2 * method.length, needs);
        method.kind == Method::rader ? powers.plan(radix, needs) : chirp.plan(2 * radix, needs);
        needs.tables += 2 * sizeof(ConvolutionTables);
        needs.passing =
            std::max(needs.passing, 2 * method.length * sizeof(T) + spectrum_bytes<T>(method.length));
    }

    void commit(Isa isa) {
        inner.commit();
        const size_t length = inner.line.n;
        std::vector<T> in_order(2 * length);
        if (powers.allocate()) {
            write_powers(radix, powers.data());
            write_rader_spectrum(radix, powers.data(), isa, in_order.data());
        } else {
            write_chirp(radix, chirp.allocate());
            write_chirp_spectrum(radix, length, isa, in_order.data());
        }
        T* const placed = spectrum.allocate();
        for (size_t k = 0; k < length; ++k)
            std::copy_n(&in_order[2 * k], 2, placed + 2 * inner.line.place[k]);
        job = {inner.line, placed, powers.data(), chirp.data()};
    }

    size_t radix;
    LineTables inner;
    Table<T> spectrum, chirp;
    Table<uint32_t> powers;
    Convolution<T> job{};
};

template <class T>
LineTables<T>::LineTables(const std::vector<size_t>& lengths, Isa isa, Needs& needs, bool may_convolve)
    : isa_(isa) {
    line.n = line.last_axis = 1;
    for (size_t length : lengths) line.n *= length;
    size_t run = line.n, twiddles = 0;
    for (size_t length : lengths) {
        run /= length;
        if (length > 1) line.last_axis = length;
        size_t stride = length;
        for (size_t radix : radices(length, vector_registers(isa))) {
            const Method method = may_convolve ? method_for(radix) : method_without_convolution(radix);
            levels_.push_back({radix, stride /= radix, run, nullptr, nullptr, nullptr});
            methods_.push_back(method);
            convolutions_.push_back(
                method.length ? std::make_shared<ConvolutionTables>(radix, method, isa, needs) : nullptr);
            line.spare = std::max(line.spare, method.length);
            twiddles += (stride > 1 || !method.length) * (radix - 1) * stride;
            if (method.kind == Method::looped) twiddles += matrix_entries(radix);
        }
    }
    line.count = levels_.size();
    line.levels = levels_.data();
    twiddles_.plan(2 * twiddles, needs);
    place_.plan(line.n + 1, needs);
    needs.tables += 256 * line.count;  // the levels themselves
}

template <class T>
void LineTables<T>::commit() {
    const Roots<T> roots(line.n);
    T* next = twiddles_.allocate();
    for (size_t index = 0; index < line.count; ++index) {
        Level<T>& level = levels_[index];
        const size_t radix = level.radix, unit = line.n / (radix * level.stride);
        level.twiddles = next;
        for (size_t j = 0; j < level.stride && (level.stride > 1 || !convolutions_[index]); ++j)
            for (size_t i = 1; i < radix; ++i, next += 2) roots.write(i * j * unit, next);
        if (convolutions_[index]) {
            convolutions_[index]->commit(isa_);
            level.convolution = &convolutions_[index]->job;
        } else if (methods_[index].kind == Method::looped) {
            T circle[2 * kLargestLoopedPrime];
            for (size_t i = 0; i < radix; ++i) roots.write(i * level.stride * unit, circle + 2 * i);
            level.matrix = next;
            for (size_t first = 1; 2 * first < radix; first += kLoopedBins)
                for (size_t j = 1; 2 * j < radix; ++j)
                    for (size_t k = first; k < first + kLoopedBins; ++k, next += 2)
                        std::copy_n(circle + 2 * (uint32_t(j * k) % uint32_t(radix)), 2, next);
        }
    }
    commit_places();
}

// Within an axis, the first level's digit is the lowest of a bin's and the highest of its place.
template <class T>
void LineTables<T>::commit_places() {
    uint32_t* const place = place_.allocate();
    place[0] = 0;
    size_t known = 1;  // bins, with the last axis first since it is the fastest
    for (size_t end = line.count; end > 0;) {
        size_t begin = end - 1;
        while (begin > 0 && levels_[begin - 1].stride > 1) --begin;
        for (size_t index = begin; index < end; known *= levels_[index++].radix) {
            const Level<T>& level = levels_[index];
            for (size_t i = 1; i < level.radix; ++i)
                for (size_t k = 0; k < known; ++k)
                    place[i * known + k] = uint32_t(place[k] + i * level.stride * level.run);
        }
        end = begin;
    }
    place[line.n] = uint32_t(line.n);
    line.place = place;
}

template class LineTables<float>;
template class LineTables<double>;

}  // namespace fftgc::kernels
