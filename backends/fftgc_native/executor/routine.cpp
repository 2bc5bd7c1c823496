#include "routine.h"

#include <cstdint>

#include "pool.h"

namespace fftgc {
namespace {

constexpr size_t kStackBytes = 128 * KiB;

char* address(const Place& place, const Pass& pass, size_t slab, const Arguments& arguments, char* tile) {
    char* const buffers[] = {nullptr, arguments.src, arguments.dst, arguments.work, tile};
    char* const base = place.buffer < kOperands ? buffers[place.buffer - kTable]
                                                : arguments.operands[place.buffer - kOperands];
    ptrdiff_t offset = place.offset;
    for (size_t axis = place.hops.size(); axis-- > 0; slab /= pass.counts[axis])
        offset += ptrdiff_t(slab % pass.counts[axis]) * place.hops[axis];
    return reinterpret_cast<char*>(reinterpret_cast<uintptr_t>(base) + offset);
}

void run_slab(const Program& program, const Pass& pass, size_t slab, const Arguments& arguments, char* tile,
              size_t piece_rows, const Upcoming* upcoming) {
    for (const Move& move : pass.moves) {
        Box::Addresses at{};
        for (size_t k = 0; k < move.places.size(); ++k)
            at[k] = address(move.places[k], pass, slab, arguments, tile);
        if (!move.box) {
            const double scale = move.scaled ? arguments.scale.real() : 1.0;
            const size_t outer = piece_rows ? move.outer / piece_rows * arguments.rows : 0;
            program.stage(move.stage)
                .run({at[1], at[0], move.backward, scale, at[2], tile + pass.tile_bytes, upcoming, outer});
        } else if (arguments.rows < piece_rows) {
            move.box->first_rows(arguments.rows, piece_rows)
                .run(at, arguments.scale, pass.threads, program.isa());
        } else {
            move.box->run(at, arguments.scale, pass.threads, program.isa());
        }
    }
}

void run_passes(const Routine& routine, const Program& program, const Arguments& arguments) {
    for (const Pass& pass : routine.passes) {
        size_t slabs = 1;
        for (size_t count : pass.counts) slabs *= count;
        parallel(pass.workers, slabs, [&](size_t begin, size_t end, int slot) {
            char* const tile = arguments.work + routine.between_bytes + slot * pass.worker_bytes;
            for (size_t slab = begin; slab < end; ++slab) {
                Upcoming next;
                next.count = 0;
                for (const auto& [place, runs, width, stride] : pass.touched)
                    if (slab + 1 < end)
                        next.regions[next.count++] = {address(place, pass, slab + 1, arguments, tile), runs,
                                                      width, stride};
                run_slab(program, pass, slab, arguments, tile, routine.piece.rows,
                         next.count ? &next : nullptr);
            }
        });
    }
}

}  // namespace

void Routine::run(const Program& program, Arguments arguments) const {
    std::unique_ptr<char[]> heap;
    if (own_bytes) {
        if (own_bytes > kStackBytes) heap.reset(new char[own_bytes + kCacheLine]);
        const auto area =
            reinterpret_cast<uintptr_t>(heap ? heap.get() : __builtin_alloca(own_bytes + kCacheLine));
        arguments.work = reinterpret_cast<char*>(whole_lines(area));
    }
    if (!piece.rows) return run_passes(*this, program, arguments);
    for (size_t left = arguments.rows; left > 0; left -= arguments.rows) {
        arguments.rows = std::min(left, piece.rows);
        run_passes(*this, program, arguments);
        arguments.src += piece.src_bytes;
        arguments.dst += piece.dst_bytes;
    }
}

}  // namespace fftgc
