// Adds oneMKL to the executor's module, as its submodule "mkl".
#include <nanobind/stl/string.h>

#include "dfti.h"
#include "executor/process.h"
#include "executor/python.h"
#include "solvers.h"

namespace fftgc {
namespace {

// The names are those of fftgc_mkl/rules.py. A filter, and whatever is not in rows, goes through tiles.
StagePtr make_solved(const Core& core, const std::string& solver) {
    if (solver == "direct vendor call")
        return core.is_filter() ? make_tiled(core, make_dfti) : make_dfti(core);
    if (solver == "vendor call on transposed tiles") return make_tiled(core, make_dfti);
    if (solver != "vendor calls in a chirp") return nullptr;
    return core.is_filter() || core.inner > 1 ? make_tiled(core, make_chirp) : make_chirp(core);
}

constexpr Vendor kOneMkl{make_solved, dfti::allocated_bytes, dfti::free_buffers, dfti::expire_buffers,
                         dfti::note_fork};

}  // namespace

void define_vendor(nb::module_& executor) {
    vendor = &kOneMkl;
    nb::module_ module = executor.def_submodule("mkl");
    module.def("load", [](const std::string& path) { without_gil(true, [&] { dfti::load(path); }); });
    module.def("version", &dfti::version);
    module.def("is_intel", &is_intel);
    module.def("free_buffers", &free_vendor_buffers);
}

}  // namespace fftgc
