//===- Rules.h - Which schedules a dot can have ---------------------------===//

#ifndef ACCY_LIB_KERNELS_DOT_RULES_H
#define ACCY_LIB_KERNELS_DOT_RULES_H

#include "Dot.h"
#include "DotTypes.h"

namespace accy {

/// The columns of a tile are a multiple of these.
int64_t getLeastColumns(const DotTypes &types, const Schedule &schedule);
bool holdsHalves(const std::optional<Halves> &halves, const DotTypes &types,
                 const Schedule &schedule);
/// The shared memory beside the ring.
int64_t countHeldBytes(const DotShape &shape, const Schedule &schedule);
/// Warpgroups that do not swap multiply fp8 as it is, whatever its layout.
DotTypes getTypes(const Product &product, const Schedule &schedule,
                  Target target);

/// Whether the parts of its K can meet inside their launch.
bool canArrive(const DotShape &shape);
/// Whether its warps may lie along K.
bool canDeepen(const DotShape &shape, const DotTypes &types);
bool canOverlap(const DotShape &shape, const Schedule &schedule);
bool canSwap(const DotShape &shape, Target target);

} // namespace accy

#endif // ACCY_LIB_KERNELS_DOT_RULES_H
