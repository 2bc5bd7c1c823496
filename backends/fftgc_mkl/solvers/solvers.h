// The stages that compute with oneMKL.
#pragma once

#include "executor/stage.h"

namespace fftgc {

StagePtr make_dfti(const Core& core);   // on the data where it lies
StagePtr make_chirp(const Core& core);  // rows of doubles, by a convolution

}  // namespace fftgc
