//===- LowerMemory.cpp - Addresses, and stores ----------------------------===//

#include "Accy/Conversion/TileLowering.h"

#include "Accy/Dialect/Accy/AccyOps.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

Value TileLowering::isInside(const Place &place, Point shape) {
  Value row = builder.isWithin(place.row, shape.row);
  return builder.both(row, builder.isWithin(place.column, shape.column));
}

Place TileLowering::confine(const Place &place, Point shape) {
  return {builder.confine(place.row, shape.row),
          builder.confine(place.column, shape.column)};
}

/// Of the threads that hold copies of an element, one stores it.
Value TileLowering::isFirstCopy(LayoutAttr layout) {
  auto copies = llvm::map_to_vector(layout.getThreadSteps(), [](Point step) {
    return Point{step.isZero() ? 1 : 0, 0};
  });
  return builder.isLess(getThreadPlace(copies).row, 1);
}

Value TileLowering::createPointer(Value buffer, const Index &position,
                                  int64_t span) {
  return PointerOp::create(builder, buffer, builder.materialize(position),
                           span);
}

//===----------------------------------------------------------------------===//
// Addresses in shared memory
//===----------------------------------------------------------------------===//

Value TileLowering::getSharedBuffer(Value matrix) {
  Value memory = getMemory(matrix);
  auto type = cast<MatrixType>(matrix.getType());
  Value &buffer = sharedBuffers[{memory, type.getElementType()}];
  if (buffer)
    return buffer;
  auto ring = dyn_cast<RingType>(memory.getType());
  int64_t bytes =
      ring ? ring.getStages() * ring.getStageBytes() : type.getBytes();
  Operation *allocation = memory.getDefiningOp();
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(allocation);
  return buffer = builder.viewShared(
             type.getElementType(),
             bytes / getElementBytes(type.getElementType()),
             allocation->getAttrOfType<IntegerAttr>("offset").getInt());
}

/// The XOR of the offsets of the steps whose bits are set in the thread's
/// number. Bits that move by the same distance take one shift together.
Index TileLowering::getThreadOffsetInAtom(SwizzleAttr swizzle,
                                          ArrayRef<Point> steps) {
  std::map<int, int64_t> bitsByDistance;
  int64_t reached = 0;
  for (auto [bit, step] : llvm::enumerate(steps)) {
    int64_t offset = swizzle.getOffsetInAtom(step);
    reached |= offset;
    for (int target = 0; offset >> target; ++target)
      if (offset >> target & 1)
        bitsByDistance[target - static_cast<int>(bit)] |= int64_t{1} << bit;
  }
  Value number = builder.materialize(thread), result;
  for (auto [distance, bits] : bitsByDistance) {
    Value part =
        builder.share<arith::AndIOp>(number, builder.materialize(bits));
    Value amount = builder.materialize(std::abs(distance));
    part = distance < 0 ? builder.share<arith::ShRUIOp>(part, amount)
                        : builder.share<arith::ShLIOp>(part, amount);
    result = result ? builder.share<arith::XOrIOp>(result, part) : part;
  }
  return result ? builder.assume(result, {0, reached}) : 0;
}

/// The thread's steps, the origin and the point have different bits. Within an
/// atom their offsets are XORed, which is a sum except where swizzled bits
/// meet. So each thread needs only a few bases, and the rest is an immediate.
Index TileLowering::getSharedOffset(Value matrix, ArrayRef<Point> steps,
                                    const Place &origin, Point point) {
  auto type = cast<MatrixType>(matrix.getType());
  SwizzleAttr swizzle = type.getSwizzle();
  Point atom = swizzle.getAtomShape();
  point = point + Point{origin.row.getConstant(), origin.column.getConstant()};

  int64_t reached = 0;
  SmallVector<Point> acrossAtoms;
  for (Point step : steps) {
    reached |= swizzle.getOffsetInAtom(step);
    acrossAtoms.push_back(step.isMultipleOf(atom) ? step : Point{});
  }
  int64_t inAtom = swizzle.getOffsetInAtom(point);
  Index offset =
      (inAtom & ~reached) + swizzle.getOffsetOfAtom(point, type.getShape());
  if (reached != 0) {
    // Counting in units of the lowest bit shows that the offset is aligned.
    int64_t unit = reached & -reached;
    Value base = builder.materialize(getThreadOffsetInAtom(swizzle, steps));
    if (inAtom & reached)
      base = builder.share<arith::XOrIOp>(
          base, builder.materialize(inAtom & reached));
    base = builder.share<arith::ShRUIOp>(
        base, builder.materialize(llvm::Log2_64(unit)));
    offset = offset + builder.assume(base, {0, reached / unit}) * unit;
  }

  Place whole = getThreadPlace(acrossAtoms) + origin +
                Point{-origin.row.getConstant(), -origin.column.getConstant()};
  for (int dimension : {0, 1})
    offset = offset +
             builder.space.floorDiv(whole[dimension], atom[dimension]) *
                 swizzle.getOffsetOfAtom(
                     Point::along(dimension, atom[dimension]), type.getShape());

  return offset + getSlotOffset(matrix);
}

Index TileLowering::getSlotOffset(Value matrix) {
  auto slot = matrix.getDefiningOp<SlotOp>();
  if (!slot)
    return 0;
  RingType ring = slot.getRing().getType();
  int64_t bytes = getElementBytes(slot.getType().getElementType());
  Index stage =
      builder.space.mod(builder.analyze(slot.getChunk()), ring.getStages());
  return stage * (ring.getStageBytes() / bytes) +
         static_cast<int64_t>(slot.getOffset()) / bytes;
}

LogicalResult TileLowering::checkSharedAccess(Operation *op, Value matrix,
                                              const Place &origin, Type tile) {
  auto type = cast<MatrixType>(matrix.getType());
  Point atom = getLayout(tile).getAtomShape();
  Point swizzled = type.getSwizzle().getAtomShape();
  for (int dimension : {0, 1}) {
    const Index &start = origin[dimension];
    // Lines that no swizzle mixes may start anywhere.
    if (swizzled[dimension] == 1 && dimension != type.getSwizzle().getMinor())
      continue;
    if (!start.isMultipleOf(atom[dimension]) ||
        start.getStride() % swizzled[dimension] != 0)
      return op->emitOpError("must start at a multiple of its layout's atom, "
                             "and move by whole atoms of the swizzle");
    auto [low, high] = builder.space.getRange(start);
    if (low < 0 ||
        high + getShape(tile)[dimension] > type.getShape()[dimension])
      return op->emitOpError("may be out of bounds of its shared matrix");
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Loads
//===----------------------------------------------------------------------===//

LogicalResult TileLowering::lowerLoad(LoadOp load) {
  Place origin = getOrigin(builder, load);
  if (!load.getMatrix().getType().isShared()) {
    if (!loadOddRows(load, origin))
      loadGlobal(load, origin);
    return success();
  }
  if (failed(checkSharedAccess(load, load.getMatrix(), origin, load.getType())))
    return failure();
  loadShared(load, origin);
  return success();
}

//===----------------------------------------------------------------------===//
// Stores
//===----------------------------------------------------------------------===//

LogicalResult TileLowering::lowerStore(StoreOp store) {
  Type type = store.getValue().getType();
  LayoutAttr layout = getLayout(type);
  Value matrix = store.getMatrix();
  Place origin = getOrigin(builder, store);
  auto view = matrix.getDefiningOp<ViewOp>();
  if (!view && failed(checkSharedAccess(store, matrix, origin, type)))
    return failure();

  Value buffer = view ? view.getBuffer() : getSharedBuffer(matrix);
  Place start = origin + getThreadPlace(layout.getThreadSteps());
  Value isFirst = isFirstCopy(layout);
  auto storeAll = [&](ArrayRef<Point> points) {
    Indices offsets;
    Values values, conditions;
    for (Point point : points) {
      Value inside = isInside(start + point, getShape(matrix.getType()));
      if (view && followsSizes(builder, view)) {
        auto [offset, isValid] = locate(
            builder, view, confine(start + point, getShape(matrix.getType())));
        conditions.push_back(
            builder.both(builder.both(isFirst, inside), isValid));
        offsets.push_back(offset);
      } else {
        conditions.push_back(builder.both(isFirst, inside));
        offsets.push_back(view
                              ? getOffset(builder, view, start + point)
                              : getSharedOffset(matrix, layout.getThreadSteps(),
                                                origin, point));
      }
      Value scalar = getScalar(lookup(store.getValue()), point);
      values.push_back(view ? scalar : prepareForSharing(scalar));
    }
    builder.store(buffer, offsets, values, conditions);
  };
  SmallVector<Point> points = layout.getRegisterPoints(getShape(type));
  if (isMadeInHalves(store.getValue().getDefiningOp()))
    for (Point member : {Point{}, getShape(type)})
      storeAll(getHalf(type, points, member));
  else
    storeAll(points);
  return success();
}
