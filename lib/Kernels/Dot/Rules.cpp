//===- Rules.cpp - Which schedules a dot can have -------------------------===//

#include "Rules.h"
#include "Kernel.h"

#include "Arrivals.h"
#include "BlockModel.h"
#include "DeepWarps.h"
#include "Feeding.h"
#include "Norms.h"
#include "ScheduleChecker.h"
#include "Tensors.h"

using namespace mlir;
using namespace accy;

int64_t accy::getLeastColumns(const DotTypes &types, const Schedule &schedule) {
  if (!types.usesTensorCores())
    return 8 * kVectorBytes / types.getBytes() * schedule.warpsN;
  return (schedule.warpgroups ? 32 : 16) * schedule.warpsN;
}

bool accy::holdsHalves(const std::optional<Halves> &halves,
                       const DotTypes &types, const Schedule &schedule) {
  if (!halves)
    return true;
  int64_t piece = halves->getPieceColumns(schedule);
  return piece % getLeastColumns(types, schedule) == 0 &&
         halves->width % piece == 0 && schedule.tileN % (2 * piece) == 0;
}

int64_t accy::countHeldBytes(const DotShape &shape, const Schedule &schedule) {
  return shape.norm.empty() ? 0 : countNormBytes(shape.product, schedule);
}

DotTypes accy::getTypes(const Product &product, const Schedule &schedule,
                        Target target) {
  return schedule.warpgroups && !schedule.swap
             ? DotTypes::chooseNarrowest(product, target)
             : DotTypes::choose(product, target);
}

/// Whether the work is one product and its epilogue, as a split needs.
static bool isPlain(const DotShape &shape) {
  return !shape.twin && !shape.groups && !shape.halves && shape.norm.empty() &&
         !shape.hasRange;
}

bool accy::canArrive(const DotShape &shape) {
  return !shape.halves && shape.norm.empty() && !shape.hasRange &&
         (!shape.groups ||
          isZeroSplat(ReduceOp(shape.groups->sum).getInitValues()[0]));
}

bool accy::canDeepen(const DotShape &shape, const DotTypes &types) {
  return types.usesTensorCores() && types.getBytes() == 2 && !shape.groups &&
         !shape.halves && shape.norm.empty();
}

bool accy::canOverlap(const DotShape &shape, const Schedule &schedule) {
  return schedule.persistent && !schedule.swap && !shape.groups &&
         !shape.hasRange && schedule.threads == 2 * kWarpgroupSize;
}

bool accy::canSwap(const DotShape &shape, Target target) {
  DotTypes types = DotTypes::choose(shape.product, target);
  return types.getArch(target.gpu).multipliesShared && types.getBytes() == 2 &&
         !shape.groups && !shape.halves && !shape.hasRange;
}

static bool fitsScratch(const DotShape &shape, const DotTypes &types,
                        const Schedule &schedule) {
  if (shape.scratch.empty())
    return true;
  auto [partials, counters] = countScratch(shape, schedule);
  // A variant has the scratch of its work, and may need less or none.
  auto fits = [&](RankedTensorType type, int64_t count) {
    if (!shape.isDynamic())
      return schedule.atomic && type.getNumElements() == count;
    return schedule.atomic ? type.getNumElements() >= count : !schedule.splits;
  };
  return fits(shape.scratch[0], partials) && shape.scratch[0].getRank() == 1 &&
         shape.scratch[0].getElementType() == getPartType(shape, types) &&
         fits(shape.scratch[1], counters) &&
         shape.scratch[1].getElementType().isSignlessInteger(32);
}

bool DotShape::checkSchedule(ScheduleChecker &check) const {
  constexpr int64_t kMostColumns = 256, kMostParts = 64;
  const Schedule &schedule = check.schedule;
  if (schedule.swap != isSwapped)
    return check.require(schedule.warpgroups && canSwap(*this, check.target),
                         "swap needs warpgroups and 16-bit products, and is "
                         "not for groups or halves") &&
           orient(schedule.swap).checkSchedule(check);
  DotTypes types = getTypes(product, schedule, check.target);
  int64_t bytes = types.getBytes(), deep = countDeepWarps(types, schedule);
  if (!check.takesOnly({"splits", "atomic", "tile_m", "tile_n", "tile_k",
                        "warps_n", "stages", "warpgroups", "overlap", "swap",
                        "persistent"}) ||
      !check.isWithin("tile_n", schedule.tileN, 1, kMostColumns) ||
      !checkBlock(check, types, schedule.tileN * (twin || groups ? 2 : 1),
                  schedule.warpsN, deep) ||
      !check.isMultiple("tile_n", schedule.tileN,
                        getLeastColumns(types, schedule), kMostColumns) ||
      !check.isPowerOfTwo("tile_k", schedule.tileK, 32 / bytes, 512 / bytes))
    return false;
  Feeding feeding(*this, types, schedule);
  return check.require(!groups || product.depth % schedule.tileK == 0,
                       "tile_k must divide a group") &&
         check.require(feeding.hasWholeRows,
                       "a tile of packed elements must be 16 bytes wide") &&
         checkRing(check, countHeldBytes(*this, schedule),
                   feeding.stageBytes) &&
         check.require(!schedule.splits || isPlain(*this) ||
                           (schedule.atomic && canArrive(*this)),
                       "a dot with halves, a norm or a range cannot be split, "
                       "and one with a twin or groups only with atomic") &&
         check.require(!schedule.splits || !groups ||
                           groups->count % schedule.splits == 0,
                       "splits must divide the groups") &&
         check.require(
             deep == 1 || (canDeepen(*this, types) && !schedule.splits &&
                           schedule.tileK % (16 * deep) == 0),
             "warps along K need 16-bit products and 16 of tile_k each, and "
             "are not for splits, groups, halves or a norm") &&
         // The parts' sums take the ring's place.
         checkRing(check,
                   deep > 1 ? (twin ? 2 : 1) * deep * kDeepRows *
                                  schedule.tileN * getElementBytes(types.sums)
                            : 0,
                   0) &&
         check.require(holdsHalves(halves, types, schedule),
                       "a tile must hold like parts of both halves, of whole "
                       "fragments") &&
         check.require(norm.empty() || (!schedule.warpgroups &&
                                        types.usesTensorCores() && bytes == 2 &&
                                        llvm::isPowerOf2_64(schedule.threads)),
                       "a norm needs 16-bit products, a power of two of "
                       "threads, and no warpgroups") &&
         check.hasSplits(std::min(product.depth, kMostParts)) &&
         check.require(
             !schedule.atomic || (schedule.splits && !schedule.persistent),
             "atomic needs splits, and is not for persistent blocks") &&
         check.require(!schedule.splits || schedule.atomic ||
                           product.covered.depth.isWhole(),
                       "a dynamic K is split only with atomic") &&
         check.require(fitsScratch(*this, types, schedule),
                       "its scratch outputs are for another schedule") &&
         check.require(!schedule.persistent || getArch(schedule).hasProducer,
                       "persistent needs warpgroups") &&
         check.require(!schedule.overlap || canOverlap(*this, schedule),
                       "overlap needs two persistent warpgroups, and is not "
                       "for swap or a sum over groups") &&
         check.isWithin("persistent", schedule.persistent, 0,
                        countTiles(schedule));
}

void DotShape::describe(KernelDescription &description) const {
  const Schedule &schedule = description.schedule;
  description.sizes = {{"batch", countBatch()},
                       {"m", product.rows},
                       {"n", product.columns},
                       {"k", countDepth()}};
  setBlocks(description,
            orient(schedule.swap).countCoveredTiles(schedule) *
                (schedule.atomic ? countParts(*this, schedule) : 1));
  planReduction(description, false);
}
