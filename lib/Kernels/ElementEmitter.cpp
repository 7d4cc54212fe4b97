//===- ElementEmitter.cpp - Computes elements of a work's tensors ---------===//

#include "ElementEmitter.h"
#include "Accy/Analysis/SizeMask.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"

#include "DataPositions.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;

Type accy::getStoredType(Type type) {
  Type scalar = getScalarType(type);
  return scalar.isInteger(1) ? IntegerType::get(type.getContext(), 8) : scalar;
}

Value ElementEmitter::getBuffer(Value argument) {
  return builder.getKernel().getArgument(
      cast<BlockArgument>(argument).getArgNumber());
}

Value ElementEmitter::toStored(Value scalar, Value buffer) {
  Type type = getElementTypeOrSelf(buffer);
  if (scalar.getType().isInteger(1))
    return arith::ExtUIOp::create(builder, type, scalar);
  return scalar.getType() == type
             ? scalar
             : arith::BitcastOp::create(builder, type, scalar);
}

Value ElementEmitter::fromStored(Value stored, Type scalarType) {
  if (scalarType.isInteger(1))
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, stored,
                                 builder.getZero(stored.getType()));
  return stored.getType() == scalarType
             ? stored
             : arith::BitcastOp::create(builder, scalarType, stored);
}

/// The lane is nearly always a constant, and then no select is built.
Value ElementEmitter::pickLane(ValueRange vector, const Index &position) {
  auto width = static_cast<int64_t>(vector.size());
  Index lane = builder.space.mod(position, width);
  Value picked = vector.back();
  for (int64_t other = width - 1; other-- > 0;)
    picked =
        builder.select(builder.isLess(lane, other + 1), vector[other], picked);
  return picked;
}

Values ElementEmitter::emit(Value tensor, ArrayRef<Index> positions) {
  if (Attribute splat = getSplatValue(tensor))
    return Values(positions.size(), builder.getConstant(getScalarAttr(splat)));
  if (auto bound = everywhere.find(tensor);
      bound != everywhere.end() && builder.isVisible(bound->second.first[0]))
    return llvm::map_to_vector(positions, [&](const Index &position) {
      auto &[scalars, stride] = bound->second;
      return pickLane(scalars, builder.space.floorDiv(position, stride));
    });

  Indices missing;
  for (const Index &position : positions)
    if (!builder.isVisible(known[tensor][position]) &&
        !llvm::is_contained(missing, position))
      missing.push_back(position);
  if (!missing.empty()) {
    Values computed = compute(tensor, missing);
    for (auto [position, scalar] : llvm::zip_equal(missing, computed))
      bind(tensor, position, scalar);
  }
  std::map<Index, Value> &scalars = known[tensor];
  return llvm::map_to_vector(
      positions, [&](const Index &position) { return scalars[position]; });
}

Values ElementEmitter::compute(Value tensor, ArrayRef<Index> positions) {
  Operation *op = tensor.getDefiningOp();
  if (auto loop = dyn_cast<LoopOp>(tensor.getParentBlock()->getParentOp());
      loop && !op)
    return emit(loop.getInputs()[cast<BlockArgument>(tensor).getArgNumber()],
                positions);
  if (!op)
    return llvm::map_to_vector(
        builder.loadCovered(getBuffer(tensor), positions), [&](Value stored) {
          return fromStored(stored, getScalarType(tensor.getType()));
        });

  llvm::scope_exit restore(
      [&, outer = builder.getLoc()] { builder.setLoc(outer); });
  builder.setLoc(op->getLoc());
  // The builder may know the answer, and then needs no coordinate.
  if (std::optional<SizeTest> test = SizeTest::match(op))
    return llvm::map_to_vector(positions, [&](const Index &position) {
      return builder.isBelow(builder.space.delinearize(
                                 position, getSizes(tensor))[test->dimension],
                             test->size.getValue().getValue().max(0).min(
                                 getSizes(tensor)[test->dimension]));
    });
  if (Values joined = emitJoined(op, positions); !joined.empty())
    return joined;
  return TypeSwitch<Operation *, Values>(op)
      .Case([&](ElementwiseOpInterface elementwise) {
        SmallVector<Values, 3> operands;
        for (Value operand : op->getOperands())
          operands.push_back(emit(operand, positions));
        return llvm::map_to_vector(
            llvm::seq(positions.size()), [&](size_t number) {
              return elementwise.buildScalar(
                  builder, llvm::map_to_vector(operands, [&](Values &all) {
                    return all[number];
                  }));
            });
      })
      .Case([&](IotaOp iota) {
        return llvm::map_to_vector(positions, [&](const Index &position) {
          return emitIota(iota, position);
        });
      })
      .Case([&](SizeOp size) {
        Type wide = builder.getI64Type();
        Value number = builder.getSizeValue(size.getValue().getValue(), wide);
        if (Type own = getScalarType(size.getType()); own != wide)
          number = arith::TruncIOp::create(builder, own, number);
        return Values(positions.size(), number);
      })
      .Case([&](ConcatenateOp concatenate) {
        return emitSomeOperands(
            concatenate, llvm::SmallBitVector(op->getNumOperands(), true),
            positions, Values(positions.size()));
      })
      .Case<ViewOpInterface, PadOp, GatherOp, DynamicSliceOp,
            DynamicUpdateSliceOp>(
          [&](auto) { return emitShapeOp(op, positions); })
      .DefaultUnreachable("analyzeWork leaves no hero for the emitter");
}

Value ElementEmitter::emitIota(IotaOp iota, const Index &position) {
  ArrayRef<int64_t> sizes = getSizes(iota);
  int64_t dimension = iota.getIotaDimension();
  Type integer =
      builder.getIntegerType(llvm::isInt<32>(sizes[dimension]) ? 32 : 64);
  Value coordinate = builder.materialize(
      builder.space.delinearize(position, sizes)[dimension]);
  return buildScalarConvert(
      builder, iota.getLoc(),
      arith::IndexCastOp::create(builder, integer, coordinate), integer,
      getElementTypeOrSelf(iota.getType()));
}

/// An element that a pad or an update does not take from its source reads the
/// nearest one too, and drops it: no branch is needed.
Values ElementEmitter::emitShapeOp(Operation *op, ArrayRef<Index> positions) {
  bool isUpdate = isa<DynamicUpdateSliceOp>(op);
  OpOperand &operand = op->getOpOperand(isUpdate ? 1 : 0);
  auto sources = llvm::map_to_vector(positions, [&](const Index &position) {
    return locate(operand, position);
  });
  Values values =
      emit(operand.get(),
           llvm::map_to_vector(sources, std::mem_fn(&Source::position)));
  if (!isUpdate && !isa<PadOp>(op))
    return values;
  Values others = isUpdate ? emit(op->getOperand(0), positions)
                           : emit(op->getOperand(1), Indices(positions.size()));
  for (auto [value, source, other] : llvm::zip_equal(values, sources, others))
    value = builder.select(source.isRead, value, other);
  return values;
}

ElementEmitter::Source ElementEmitter::locate(OpOperand &operand,
                                              const Index &position) {
  Operation *op = operand.getOwner();
  Value tensor = operand.get(), result = op->getResult(0);
  auto always = [&](const Index &source) {
    return Source{source, builder.getBool(true)};
  };
  return TypeSwitch<Operation *, Source>(op)
      .Case([&](PadOp pad) { return locatePadded(pad, position); })
      .Case([&](ConcatenateOp concatenate) {
        Indices starts(getSizes(result).size());
        starts[concatenate.getDimension()] = getOperandStart(operand);
        return locatePart(tensor, result, starts, position);
      })
      .Case([&](GatherOp gather) {
        return always(locateGathered(gather, position));
      })
      .Case([&](DynamicSliceOp slice) {
        return always(locateInWindow(position, getSizes(result),
                                     slice.getStartIndices(),
                                     getSizes(tensor)));
      })
      .Case([&](DynamicUpdateSliceOp update) {
        if (operand.getOperandNumber() == 0)
          return always(position);
        Indices starts;
        for (auto [start, whole, part] : llvm::zip_equal(
                 update.getStartIndices(), getSizes(result), getSizes(tensor)))
          starts.push_back(emitIndex(start, 0, {0, whole - part}));
        return locatePart(tensor, result, starts, position);
      })
      .Default([&](Operation *) {
        return always(getOperandPosition(builder.space, op, position));
      });
}

ElementEmitter::Source ElementEmitter::locatePadded(PadOp pad,
                                                    const Index &position) {
  IndexSpace &space = builder.space;
  ArrayRef<int64_t> sizes = getSizes(pad.getOperand());
  Indices coordinates = space.delinearize(position, getSizes(pad));
  Value inside = builder.getBool(true);
  for (auto [coordinate, size, low, interior] :
       llvm::zip_equal(coordinates, sizes, pad.getEdgePaddingLow(),
                       pad.getInteriorPadding())) {
    Index spread = coordinate - low,
          source = space.floorDiv(spread, interior + 1);
    inside = builder.both(inside, builder.isWithin(source, size));
    inside = builder.both(inside,
                          builder.isLess(space.mod(spread, interior + 1), 1));
    coordinate = builder.confine(source, size);
  }
  return {space.linearize(coordinates, sizes), inside};
}

ElementEmitter::Source ElementEmitter::locatePart(Value part, Value whole,
                                                  ArrayRef<Index> starts,
                                                  const Index &position) {
  ArrayRef<int64_t> sizes = getSizes(part);
  Indices coordinates = builder.space.delinearize(position, getSizes(whole));
  Value inside = builder.getBool(true);
  for (auto [coordinate, start, size, wholeSize] :
       llvm::zip_equal(coordinates, starts, sizes, getSizes(whole))) {
    if (size == wholeSize)
      continue;
    inside = builder.both(inside, builder.isWithin(coordinate - start, size));
    coordinate = builder.confine(coordinate - start, size);
  }
  return {builder.space.linearize(coordinates, sizes), inside};
}

Index ElementEmitter::emitIndex(Value tensor, const Index &position,
                                Interval range) {
  if (range.low == range.high)
    return range.low;
  if (auto op = tensor.getDefiningOp<SizeOp>(); op && range.low >= 0) {
    const Size &size = op.getValue().getValue();
    if (size.getLeast() >= 0 &&
        llvm::isIntN(getElementTypeOrSelf(tensor).getIntOrFloatBitWidth(),
                     size.getBound()))
      return builder.getSize(size.max(range.low).min(range.high));
  }
  return toIndex(emit(tensor, position)[0],
                 getElementTypeOrSelf(tensor).isUnsignedInteger(), range);
}

Index ElementEmitter::toIndex(Value value, bool isUnsigned, Interval range) {
  bool isWide = value.getType().isInteger(64) || !llvm::isInt<32>(range.low) ||
                !llvm::isInt<32>(range.high);
  Type type = builder.getIntegerType(isWide ? 64 : 32);
  auto constant = [&](int64_t number) {
    return builder.getConstant(builder.getIntegerAttr(type, number));
  };
  if (value.getType() != type) {
    Value narrow = value;
    value =
        builder.share("widen", narrow, constant(isUnsigned), [&]() -> Value {
          if (isUnsigned)
            return arith::ExtUIOp::create(builder, type, narrow);
          return arith::ExtSIOp::create(builder, type, narrow);
        });
  }
  if (isUnsigned)
    value = builder.share<arith::MinUIOp>(value, constant(range.high));
  value = builder.share<arith::MaxSIOp>(value, constant(range.low));
  value = builder.share<arith::MinSIOp>(value, constant(range.high));
  return builder.assume(builder.share("index", value, value,
                                      [&] {
                                        return arith::IndexCastOp::create(
                                            builder, builder.getIndexType(),
                                            value);
                                      }),
                        range);
}

Index ElementEmitter::emitWindowStart(Value indices,
                                      int64_t indexVectorDimension,
                                      Indices batch, int64_t component,
                                      Interval range) {
  Element start = getWindowStart(builder.space, indices, indexVectorDimension,
                                 std::move(batch), component);
  return emitIndex(start.tensor, start.position, range);
}

/// An element of the starts of a shift, which are sizes plus steps of an iota.
static std::optional<Index> findShifted(ThreadBuilder &builder, Element start) {
  auto [tensor, position] = skipViews(builder.space, std::move(start));
  if (auto number = dyn_cast_if_present<IntegerAttr>(getSplatValue(tensor)))
    return number.getValue().getSExtValue();
  if (auto iota = tensor.getDefiningOp<IotaOp>())
    return builder.space.delinearize(position,
                                     getSizes(iota))[iota.getIotaDimension()];
  if (auto op = tensor.getDefiningOp<SizeOp>()) {
    // The builder's sizes are not negative, and show their divisors.
    const Size &size = op.getValue().getValue();
    int64_t divisor =
                std::max<int64_t>((size - size.getConstant()).getDivisor(), 1),
            low = size.getLeast() -
                  llvm::mod(size.getLeast() - size.getConstant(), divisor);
    return builder.getSize(size - low) + low;
  }
  Operation *op = tensor.getDefiningOp();
  if (!isa_and_present<AddOp, MulOp>(op))
    return std::nullopt;
  std::optional<Index> lhs =
                           findShifted(builder, {op->getOperand(0), position}),
                       rhs =
                           findShifted(builder, {op->getOperand(1), position});
  if (!lhs || !rhs || (isa<MulOp>(op) && !rhs->isConstant()))
    return std::nullopt;
  return isa<AddOp>(op) ? *lhs + *rhs : *lhs * rhs->getConstant();
}

Index ElementEmitter::locateGathered(GatherOp gather, const Index &position) {
  auto read = [&](const Element &start, Interval range) {
    if (gather->hasAttr(kShiftsAttrName))
      if (std::optional<Index> index = findShifted(builder, start))
        return builder.confine(*index, range.high + 1);
    return emitIndex(start.tensor, start.position, range);
  };
  return getGatheredPosition(builder.space, gather, position, read);
}

Index ElementEmitter::locateInWindow(const Index &position,
                                     ArrayRef<int64_t> window,
                                     ValueRange starts,
                                     ArrayRef<int64_t> whole) {
  return getWindowPosition(builder.space, position, window, starts, whole,
                           [&](const Element &start, Interval range) {
                             return emitIndex(start.tensor, start.position,
                                              range);
                           });
}

void ElementEmitter::store(size_t output, ArrayRef<Index> positions,
                           ValueRange values, ValueRange conditions) {
  Value buffer = getOutputBuffer(output);
  builder.storeCovered(
      buffer, positions,
      llvm::map_to_vector(values,
                          [&](Value value) { return toStored(value, buffer); }),
      conditions);
}

void ElementEmitter::emitOutputs(ArrayRef<size_t> outputs,
                                 ArrayRef<Index> positions,
                                 ValueRange conditions) {
  auto computed = llvm::map_to_vector(outputs, [&](size_t output) {
    return emit(work.getYieldedValues()[output], positions);
  });
  for (auto [output, values] : llvm::zip_equal(outputs, computed))
    store(output, positions, values, conditions);
}

void ElementEmitter::emitOutputs(ArrayRef<Index> positions,
                                 ValueRange conditions) {
  emitOutputs(llvm::to_vector(llvm::seq(work.getOutputs().size())), positions,
              conditions);
}
