#include "launch_list.h"

#include <alloca.h>

#include <cstring>

namespace fftgc::cuda {
namespace {

constexpr int kInvalidPlan = 1;  // CUFFT_INVALID_PLAN

Outcome launch(const Functions& functions, const KernelCall& call, const Arguments& arguments) {
    const std::complex<double> scale = arguments.scale, gain = call.gain;
    if (call.only_scales && scale == 1.0) return {};
    // Other threads may be launching the same call, so the fields are filled in on a copy.
    void* parameter = alloca(call.arguments.size());
    char* const bytes = static_cast<char*>(parameter);
    std::memcpy(bytes, call.arguments.data(), call.arguments.size());
    Address all_bits = 0;
    for (const auto& [position, place] : call.places) {
        const Address address = arguments.at(place);
        std::memcpy(bytes + position, &address, sizeof address);
        all_bits |= address;
    }
    if (call.scale_at) {
        const std::complex<double> factor = gain.imag() ? gain * scale : gain.real() * scale;
        std::memcpy(bytes + *call.scale_at, &factor, sizeof factor);
    }
    const Address function = all_bits & (call.alignment - 1) ? call.unaligned_function : call.function;
    return {"cuLaunchKernel", functions.launch_kernel(function, call.blocks, 1, 1, call.threads, 1, 1,
                                                      call.shared, arguments.stream, &parameter, nullptr)};
}

Outcome launch(const Functions& functions, const VendorCall& call, const Arguments& arguments) {
    return call.plan->execute(functions, arguments.at(call.src), arguments.at(call.dst), call.direction,
                              arguments.at(call.work), arguments.stream);
}

}  // namespace

Outcome VendorPlan::execute(const Functions& functions, Address src, Address dst, int direction, Address area,
                            Address stream) {
    const std::lock_guard<std::mutex> locked(lock_);
    if (!id_) return {"cufft.xt_exec", kInvalidPlan};
    if (stream_ != stream) {
        stream_.reset();
        if (const int status = functions.set_stream(*id_, stream)) return {"cufft.set_stream", status};
        stream_ = stream;
    }
    if (takes_work_ && area_ != area) {
        area_.reset();
        if (const int status = functions.set_work_area(*id_, area)) return {"cufft.set_work_area", status};
        area_ = area;
    }
    return {"cufft.xt_exec", functions.execute(*id_, src, dst, direction)};
}

void VendorPlan::close() {
    const std::lock_guard<std::mutex> locked(lock_);
    id_.reset();
}

Outcome LaunchList::run(const Arguments& arguments) const {
    for (const auto& call : calls) {
        const Outcome outcome =
            std::visit([&](const auto& each) { return launch(functions, each, arguments); }, call);
        if (outcome.status) return outcome;
    }
    return {};
}

}  // namespace fftgc::cuda
