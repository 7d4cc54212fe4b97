//===- Corners.h - A call's stores are a corner of those at the bounds ----===//
//
// Suppose that each store has the same coordinates whatever the sizes, and runs
// exactly if it does at the bounds and its coordinates are under the sizes.
// Then a call writes an element as often as the kernel at its bounds does, and
// the static proof of `disjoint` and `complete` holds for all calls.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_CERTIFY_CORNERS_H
#define ACCY_CERTIFY_CORNERS_H

#include "KernelModel.h"

namespace accy::certify {

/// The argument with its size and its stores at the bounds, if all that is
/// proved. Its stores must be in bounds.
std::optional<Argument> widenToBounds(KernelModel &model,
                                      const Argument &argument, Budget &budget);

} // namespace accy::certify

#endif // ACCY_CERTIFY_CORNERS_H
