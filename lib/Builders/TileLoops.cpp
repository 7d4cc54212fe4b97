//===- TileLoops.cpp - Facts about loops over tiles -----------------------===//

#include "Accy/Builders/TileLoops.h"

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Tile/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

bool RingShape::isWrittenOn(scf::ForOp loop) {
  return loop->hasAttr(kStagesAttrName);
}

RingShape RingShape::read(scf::ForOp loop) {
  RingShape shape;
  if (auto stages = loop->getAttrOfType<IntegerAttr>(kStagesAttrName))
    shape.stages = stages.getInt();
  if (auto bytes = loop->getAttrOfType<IntegerAttr>(kChunkBytesAttrName))
    shape.chunkBytes = bytes.getInt();
  return shape;
}

void RingShape::write(Operation *loop) const {
  Builder builder(loop);
  loop->setAttr(kStagesAttrName, builder.getI64IntegerAttr(stages));
  loop->setAttr(kChunkBytesAttrName, builder.getI64IntegerAttr(chunkBytes));
}

scf::ForOp tile::getLoopOfCounter(Value value) {
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  return loop && loop.getInductionVar() == value ? loop : scf::ForOp();
}

std::optional<int64_t> tile::getTripCount(scf::ForOp loop) {
  std::optional<int64_t> begin = getConstantIntValue(loop.getLowerBound());
  std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound());
  std::optional<int64_t> step = getConstantIntValue(loop.getStep());
  int64_t distance = 0;
  if (!begin || !end || !step || *step <= 0 ||
      llvm::SubOverflow(*end, *begin, distance))
    return std::nullopt;
  return std::max<int64_t>(0, llvm::divideCeilSigned(distance, *step));
}

SmallVector<Value> tile::getUsedValues(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values.takeVector();
}

bool tile::onlyReads(Operation *op) {
  auto effects = getEffectsRecursively(op);
  return effects && llvm::all_of(*effects, [](auto &effect) {
           return isa<MemoryEffects::Read>(effect.getEffect());
         });
}

bool tile::isRepeatable(Operation *op) {
  if (isa<arith::DivUIOp, arith::RemUIOp>(op) &&
      op->getOperand(1).getDefiningOp<SizeOp>())
    return op->getResult(0).getType().isIndex();
  return isPure(op);
}

bool tile::isComputedFrom(Value value, function_ref<bool(Value)> isGiven,
                          function_ref<bool(Operation *)> canRepeat) {
  SetVector<Value> needed;
  needed.insert(value);
  for (size_t next = 0; next < needed.size(); ++next) {
    if (isGiven(needed[next]))
      continue;
    Operation *op = needed[next].getDefiningOp();
    if (!op || !canRepeat(op))
      return false;
    needed.insert_range(getUsedValues(op));
  }
  return true;
}

bool tile::followsFromTrip(scf::ForOp loop, Value value) {
  return isComputedFrom(value, [&](Value used) {
    return loop.isDefinedOutsideOfLoop(used) || used == loop.getInductionVar();
  });
}

Operation *tile::cloneWithOperands(OpBuilder &builder, Operation *op,
                                   IRMapping &mapping,
                                   function_ref<bool(Value)> isShared) {
  for (Value used : getUsedValues(op))
    if (!mapping.contains(used) && !isShared(used) && used.getDefiningOp())
      cloneWithOperands(builder, used.getDefiningOp(), mapping, isShared);
  return builder.clone(*op, mapping);
}

void tile::eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}
