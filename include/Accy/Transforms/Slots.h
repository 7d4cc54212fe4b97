//===- Slots.h - Places buffers whose lifetimes are known -----------------===//

#ifndef ACCY_TRANSFORMS_SLOTS_H
#define ACCY_TRANSFORMS_SLOTS_H

#include "llvm/ADT/ArrayRef.h"

namespace accy {

struct Slot {
  int64_t offset = 0;
  size_t usesLeft = 0;
  int64_t bytes = 0;
  /// Its first launch, and its last.
  size_t first = 0, last = SIZE_MAX;
};

/// Places the largest slots first, each as low as those that are live with it
/// allow. Gives the bytes that they take, in quadratic time.
int64_t placeBySize(llvm::MutableArrayRef<Slot> slots);

} // namespace accy

#endif // ACCY_TRANSFORMS_SLOTS_H
