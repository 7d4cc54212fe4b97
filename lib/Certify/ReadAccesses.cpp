//===- ReadAccesses.cpp - Loads and stores on memrefs ---------------------===//

#include "ModelBuilder.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy::certify;

void ModelBuilder::claimInside(Operation *op, const Term &first,
                               const Term &span, const Term &size,
                               const Twine &unit) {
  if (terms.getRange(first).low < 0 ||
      terms.getRange(size - span - first).low < 0)
    model.claims.push_back(
        {Claim::Access, op->getLoc(), scope, first, span, 0, size, unit.str()});
}

void ModelBuilder::noteUse(Operation *op, const Buffer &buffer, Use use,
                           const Store &store) {
  ++model.accessCount;
  Argument *argument = buffer.argument;
  if (!argument)
    return;
  if (use != Use::Read && argument->isReadOnly)
    model.claims.push_back(
        {Claim::Unreachable, op->getLoc(), store.scope, 0, 0, 1, 0,
         "a store to read-only argument " +
             std::to_string(argument - model.arguments.data())});
  if (use == Use::Read)
    argument->isRead = true;
  else if (use == Use::Update)
    argument->otherWrites = "is updated atomically";
  else if (buffer.isView)
    argument->otherWrites = "is written through a view";
  else if (Store &own = argument->stores.emplace_back(store);
           argument->size && !model.sizeVariables.empty() &&
           own.coordinates.empty())
    own.coordinates = {{own.offset, *argument->size}};
}

/// `span` elements, from `lane` past the place that the indices name.
void ModelBuilder::readAccess(Operation *op, Value memref, ValueRange indices,
                              int64_t span, Use use, const Term &lane) {
  const Buffer *buffer = getBuffer(op, memref);
  if (!buffer)
    return;
  if (!buffer->coverage.isWhole() && !buffer->isAlias) {
    Term position = lookup(indices[0]) + lane;
    return noteUse(op, *buffer, use,
                   {scope, position, span,
                    claimBelow(op, position, span, buffer->coverage.count(),
                               buffer->coverage)});
  }
  Term offset = buffer->offset;
  for (auto [dimension, size, stride, index] :
       llvm::enumerate(buffer->sizes, buffer->strides, indices)) {
    bool isLast = dimension + 1 == indices.size();
    Term position = isLast ? lookup(index) + lane : lookup(index);
    if (isLast && span > 1 && stride != Term(1))
      return giveUp(op, "the vector's elements are not neighbours");
    claimInside(op, position, isLast ? span : 1, size,
                indices.size() == 1
                    ? "elements"
                    : "elements along dimension " + std::to_string(dimension));
    offset = offset + terms.multiply(position, stride);
  }
  if (buffer->isAlias || indices.empty())
    claimInside(op, offset, span, buffer->rootSize, "elements");
  if (buffer->rootSize.isConstant() && indices.size() > 1)
    claimFits(op, offset, indexBits);
  noteUse(op, *buffer, use, {scope, offset, span});
}

/// An access that leaves out the lanes past a mask, or past the row's end.
bool ModelBuilder::readLanes(Operation *op, Value memref, ValueRange indices,
                             VectorType type, Value mask, bool stopsAtEnd,
                             Use use) {
  auto memrefType = dyn_cast<MemRefType>(memref.getType());
  if (type.getRank() != 1 || type.isScalable() || indices.empty() ||
      !memrefType || isa<VectorType>(memrefType.getElementType()))
    return false;
  const Buffer *buffer = getBuffer(op, memref);
  if (!buffer)
    return true;
  Scope &lanes = addScope();
  Term lane = addCounter(lanes, Integer(type.getNumElements()));
  auto stopAt = [&](const Term &end) {
    addConstraint(terms, lanes.guards, end - lane - 1);
  };
  if (stopsAtEnd)
    stopAt(buffer->sizes.back() - lookup(indices.back()));
  Operation *source = mask ? mask.getDefiningOp() : nullptr;
  if (auto prefix = dyn_cast_if_present<vector::CreateMaskOp>(source))
    stopAt(lookup(prefix.getOperand(0)));
  else if (auto prefix = dyn_cast_if_present<vector::ConstantMaskOp>(source))
    stopAt(prefix.getMaskDimSizes()[0]);
  else if (mask)
    lanes.guards.push_back(
        terms.addVariable({Integer(-1), Integer(0)}, Origin::Opaque));
  llvm::SaveAndRestore<const Scope *> enter(scope, &lanes);
  readAccess(op, memref, indices, 1, use, lane);
  return true;
}

bool ModelBuilder::readMemoryOp(Operation *op) {
  auto readScalar = [&](auto access, Use use) {
    readAccess(op, access.getMemref(), access.getIndices(), 1, use);
    return true;
  };
  auto readVector = [&](auto access, Use use) {
    VectorType type = access.getVectorType();
    if (type.getRank() > 1 || type.isScalable() ||
        isa<VectorType>(access.getMemRefType().getElementType()))
      return false;
    readAccess(op, access.getBase(), access.getIndices(), type.getNumElements(),
               use);
    return true;
  };
  auto readMasked = [&](auto access, Use use) {
    return readLanes(op, access.getBase(), access.getIndices(),
                     access.getVectorType(), access.getMask(),
                     /*stopsAtEnd=*/false, use);
  };
  auto readTransfer = [&](auto access, Use use) {
    return access.getPermutationMap().isMinorIdentity() &&
           readLanes(op, access.getBase(), access.getIndices(),
                     access.getVectorType(), access.getMask(),
                     access.hasOutOfBoundsDim(), use);
  };
  auto isOnlyLoaded = [](Value memref) {
    return llvm::all_of(memref.getUsers(),
                        llvm::IsaPred<memref::LoadOp, vector::LoadOp>);
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case([&](memref::LoadOp load) {
        const Buffer *buffer = getBuffer(op, load.getMemref());
        if (buffer && buffer->argument &&
            isa<BlockArgument>(load.getMemref()) && isNumber(load) &&
            isOnlyLoaded(load.getMemref()))
          defineUnknown(load->getResults(), Origin::Load);
        return readScalar(load, Use::Read);
      })
      .Case([&](memref::StoreOp it) { return readScalar(it, Use::Write); })
      .Case<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(
          [&](auto it) { return readScalar(it, Use::Update); })
      .Case([&](vector::LoadOp it) { return readVector(it, Use::Read); })
      .Case([&](vector::StoreOp it) { return readVector(it, Use::Write); })
      .Case([&](vector::MaskedLoadOp it) { return readMasked(it, Use::Read); })
      .Case(
          [&](vector::MaskedStoreOp it) { return readMasked(it, Use::Write); })
      .Case([&](vector::TransferReadOp it) {
        return readTransfer(it, Use::Read);
      })
      .Case([&](vector::TransferWriteOp it) {
        return readTransfer(it, Use::Write);
      })
      .Default(false);
}
