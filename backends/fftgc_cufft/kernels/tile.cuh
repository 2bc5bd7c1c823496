// Runs one thread's share of a stage. fftgc_cufft/fused/core.py writes the stages, each with
//
//   ITEMS           the pieces of work, which the threads of a block share out; if REMOTE, those of a cluster
//   ROWS, HELD      the size of an item: a row of points for each butterfly, and one for the `ends` of real.cuh
//   AT_ONCE         how many items a thread fetches before it finishes any, so that their loads overlap
//   OPENS           it is the first to reach other blocks, and so must wait until they have started
//   fetch, finish   the two halves of the work on one item

template <typename Stage>
INLINE void run_as(const Place& p, unsigned thread) {
    constexpr unsigned TEAM = Stage::REMOTE ? THREADS * CLUSTER : THREADS, ROUND = TEAM * Stage::AT_ONCE;
    if constexpr (Stage::REMOTE) thread += p.rank * THREADS;
#pragma unroll 1
    for (unsigned start = 0; start < Stage::ITEMS; start += ROUND) {
        const unsigned first = start + thread;
        if (Stage::ITEMS % TEAM && first >= Stage::ITEMS) {
            if (Stage::OPENS && !start) wait_for_cluster();
            break;
        }
        Complex v[Stage::AT_ONCE][Stage::ROWS][Stage::HELD];
        auto exists = [&](int k) { return !k || Stage::ITEMS % ROUND == 0 || first + k * TEAM < Stage::ITEMS; };
        // A fetch under a condition would tie up its registers for the whole kernel.
        EACH(k, Stage::AT_ONCE) Stage::fetch(p, exists(k) ? first + k * TEAM : first, v[k]);
        if (Stage::OPENS && !start) wait_for_cluster();
        EACH(k, Stage::AT_ONCE) if (exists(k)) Stage::finish(p, first + k * TEAM, v[k]);
    }
}
