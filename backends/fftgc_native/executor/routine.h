// The passes of one schedule, ready to run on a program's stages. fftgc/contract/schedules.py describes a
// pass.
#pragma once

#include <optional>

#include "box.h"
#include "program.h"

namespace fftgc {

// As in fftgc/contract/schedules.py. Operand k is buffer kOperands + k.
enum Buffer { kTable = -1, kInput, kOutput, kWork, kTile, kOperands };

struct Place {
    int buffer;
    ptrdiff_t offset;             // in bytes; the whole address for a table
    std::vector<ptrdiff_t> hops;  // from one slab to the next along each of the pass's counts, or none
};

// A box, or else one of the program's stages. Its places are in the order of Box::arrays: the destination,
// the source, and the factors or the response.
struct Move {
    std::vector<Place> places;
    std::optional<Box> box;
    size_t stage = 0, outer = 0;  // the latter as in Core
    bool backward = false, scaled = false;
};

// Memory that a slab reads or writes, as in Region.
struct Touched {
    Place place;
    size_t runs, width, stride;
};

struct Pass {
    std::vector<size_t> counts;       // of slabs
    std::vector<Move> moves;          // of each slab
    std::vector<Touched> touched;     // what the core of one slab prefetches for the next
    int workers;                      // threads that take a slab each, and have their own tile and scratch
    int threads;                      // that share a box
    size_t tile_bytes, worker_bytes;  // a worker's area starts with the tile, and the stage's scratch follows
};

struct Arguments {
    char *src, *dst, *work;
    char* const* operands;
    std::complex<double> scale;
    size_t rows = 0;  // of the arrays, if the schedule is ragged
};

// A fftgc.contract.Piece. Without rows, the schedule is not ragged.
struct Piece {
    size_t rows = 0, src_bytes = 0, dst_bytes = 0;
};

struct Routine {
    std::vector<Pass> passes;
    size_t between_bytes;  // the work area starts with what lies between passes, and the workers' follow
    size_t own_bytes;      // the whole work area, if it is so small that a call takes it by itself
    size_t data_bytes;     // that a call goes through
    Piece piece;

    void run(const Program& program, Arguments arguments) const;
};

}  // namespace fftgc
