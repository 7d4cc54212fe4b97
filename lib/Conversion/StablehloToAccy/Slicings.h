//===- Slicings.h - The gathers and scatters that are slices --------------===//
//
// JAX writes `x[:, 1:]` or `x[..., ::2]` as a gather if any size of `x` is
// symbolic, and its gradient as a scatter. Those would hide from every later
// stage that their elements are neighbours.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_LIB_CONVERSION_STABLEHLOTOACCY_SLICINGS_H
#define ACCY_LIB_CONVERSION_STABLEHLOTOACCY_SLICINGS_H

#include "SourceOp.h"

namespace accy::stablehlo {

/// Takes the results of a new gather or scatter. In a symbolic program, it
/// replaces one whose indices are known to be those of a slice.
Imported raiseSlicing(const SourceOp &source, Imported imported);

} // namespace accy::stablehlo

#endif // ACCY_LIB_CONVERSION_STABLEHLOTOACCY_SLICINGS_H
