//===- TileLowering.cpp - From tiles to threads ---------------------------===//

#include "Accy/Conversion/TileLowering.h"

#include "Accy/Builders/TileChecks.h"
#include "Accy/Builders/TileLoops.h"
#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Support/Gpu.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy::tile;
using accy::Index;
using accy::Values;

static SmallVector<Point> getPoints(Type tile) {
  return getLayout(tile).getRegisterPoints(getShape(tile));
}

/// LLVM has no 8-bit floats, so they are packed as integers.
static Type getPackedType(Type element) {
  return element.getIntOrFloatBitWidth() == 8
             ? IntegerType::get(element.getContext(), 8)
             : element;
}

Registers &TileLowering::define(Value tile) {
  return tiles[tile.getAsOpaquePointer()] = {
             getElementTypeOrSelf(tile.getType())};
}

Registers::Element TileLowering::getElement(Registers &tile, Point point) {
  if (!tile.elements.contains(point))
    tile.fetch(tile, point);
  return tile.elements.at(point);
}

Value TileLowering::getScalar(Registers &tile, Point point) {
  auto [value, lane] = getElement(tile, point);
  if (lane < 0)
    return value;
  int64_t perWord = 4 / getElementBytes(tile.type);
  if (perWord > 1) {
    auto type = VectorType::get(perWord, getPackedType(tile.type));
    value = vector::ExtractOp::create(
        builder, LLVM::BitcastOp::create(builder, type, value), lane);
  }
  return builder.createOrFold<arith::BitcastOp>(tile.type, value);
}

Value TileLowering::getWord(Registers &tile, ArrayRef<Point> points) {
  Value word = getElement(tile, points.front()).value;
  if (llvm::all_of(llvm::enumerate(points), [&](auto entry) {
        auto [value, lane] = getElement(tile, entry.value());
        return value == word && lane == static_cast<int>(entry.index());
      }))
    return word;
  Type packed = getPackedType(tile.type);
  Values lanes;
  for (Point point : points)
    lanes.push_back(
        builder.createOrFold<arith::BitcastOp>(packed, getScalar(tile, point)));
  if (lanes.size() == 1)
    return builder.createOrFold<arith::BitcastOp>(builder.getI32Type(),
                                                  lanes[0]);
  auto type = VectorType::get(static_cast<int64_t>(lanes.size()), packed);
  return LLVM::BitcastOp::create(
      builder, builder.getI32Type(),
      vector::FromElementsOp::create(builder, type, lanes));
}

Place TileLowering::getThreadPlace(ArrayRef<Point> steps) {
  Place place;
  for (size_t first = 0, end = 0; first < steps.size(); first = end) {
    // Bits whose steps double are one field of the thread's number.
    for (end = first + 1;
         end < steps.size() && steps[end] == steps[end - 1] + steps[end - 1];)
      ++end;
    Index field =
        builder.space.mod(builder.space.floorDiv(thread, int64_t{1} << first),
                          int64_t{1} << (end - first));
    place =
        place + Place{field * steps[first].row, field * steps[first].column};
  }
  return place;
}

/// A loop carries narrow elements in whole words, as ldmatrix gives them.
static size_t countCarriedTogether(Type tile) {
  unsigned bits = getElementTypeOrSelf(tile).getIntOrFloatBitWidth();
  bool fillsWords = (bits == 8 || bits == 16) &&
                    (bits << getLayout(tile).getRegisters().size()) >= 32;
  return fillsWords ? 32 / bits : 1;
}

LogicalResult TileLowering::lowerLoop(scf::ForOp loop) {
  auto flatten = [&](ValueRange values) {
    Values scalars;
    for (Value value : values) {
      if (!isTile(value.getType())) {
        scalars.push_back(value);
        continue;
      }
      SmallVector<Point> points = getPoints(value.getType());
      size_t count = countCarriedTogether(value.getType());
      for (ArrayRef<Point> rest = points; !rest.empty();
           rest = rest.drop_front(count))
        scalars.push_back(count > 1
                              ? getWord(lookup(value), rest.take_front(count))
                              : getScalar(lookup(value), rest.front()));
    }
    return scalars;
  };
  auto bind = [&](ValueRange values, ValueRange scalars) {
    auto next = scalars.begin();
    for (Value value : values) {
      if (!isTile(value.getType())) {
        value.replaceAllUsesWith(*next++);
        continue;
      }
      Registers &tile = define(value);
      size_t count = countCarriedTogether(value.getType());
      for (auto [number, point] : llvm::enumerate(getPoints(value.getType()))) {
        tile.elements[point] = {
            *next, count > 1 ? static_cast<int>(number % count) : -1};
        next += (number + 1) % count == 0;
      }
    }
  };

  crossLoopEdge();
  auto flat =
      scf::ForOp::create(builder, loop.getLowerBound(), loop.getUpperBound(),
                         loop.getStep(), flatten(loop.getInitArgs()),
                         [](OpBuilder &, Location, Value, ValueRange) {});
  flat.setUnsignedCmp(loop.getUnsignedCmp());
  // ptxas would unroll a short loop, and hoist its loads until they spill.
  MLIRContext *context = builder.getContext();
  auto kept = LLVM::LoopUnrollAttr::get(context, builder.getBoolAttr(true), {},
                                        {}, {}, {}, {}, {});
  flat->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                       context, {}, {}, {}, kept, {}, {}, {},
                                       {}, {}, {}, {}, {}, {}, {}, {}));
  Block &body = *flat.getBody();
  Operation *yield = loop.getBody()->getTerminator();
  body.getOperations().splice(body.end(), loop.getBody()->getOperations(),
                              loop.getBody()->begin(), yield->getIterator());
  bind(loop.getBody()->getArguments(), body.getArguments());
  if (failed(lowerBlock(body)))
    return failure();
  builder.setInsertionPointToEnd(&body);
  crossLoopEdge();
  scf::YieldOp::create(builder, flatten(yield->getOperands()));
  bind(loop.getResults(), flat.getResults());
  return success();
}

LogicalResult TileLowering::lowerOp(Operation *op) {
  LogicalResult result = success();
  auto checkPlaced = [&](auto memory) {
    if (!memory.getOffset())
      result = op->emitOpError("has no offset; run accy-pack-shared first");
    else if (*memory.getOffset() % kVectorBytes != 0)
      result = op->emitOpError("needs an offset that is a multiple of 16");
  };
  TypeSwitch<Operation *>(op)
      .Case([&](scf::ForOp loop) { result = lowerLoop(loop); })
      .Case([&](LoadOp load) { result = lowerLoad(load); })
      .Case([&](StoreOp store) { result = lowerStore(store); })
      .Case([&](MapOp map) { lowerMap(map); })
      .Case([&](ReduceOp reduce) { lowerReduce(reduce); })
      .Case([&](ConvertOp convert) { lowerConvert(convert); })
      .Case([&](MmaOp mma) { lowerScalarMma(mma); })
      .Case([&](AwaitOp await) { define(await) = lookup(await.getValue()); })
      .Case<AllocOp, RingOp>(checkPlaced)
      // These are lowered where they are used, or were left to the barriers.
      .Case<ViewOp, GenerateOp, LookupOp, LimitOp, ApplyOp, SlotOp, AcquireOp,
            ReleaseOp>([](auto) {})
      .Case([&](arith::ConstantOp constant) {
        auto splat = cast<SplatElementsAttr>(constant.getValue());
        Value scalar = builder.getConstant(splat.getSplatValue<TypedAttr>());
        Registers &tile = define(constant);
        for (Point point : getPoints(constant.getType()))
          tile.elements[point] = {scalar};
      })
      .Default(
          [&](Operation *) { result = op->emitOpError("must be in a role"); });
  return result;
}

LogicalResult TileLowering::lowerRole(RoleOp role) {
  return role.emitOpError("needs a kernel whose schedule has warpgroups");
}

LogicalResult TileLowering::lowerBlock(Block &block) {
  auto fitsBlock = [&](Type type) {
    return !isTile(type) ||
           kWarpSize << getLayout(type).getWarps().size() == threads;
  };
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (auto role = dyn_cast<RoleOp>(op)) {
      if (failed(lowerRole(role)))
        return failure();
      continue;
    }
    if (!needsLowering(op) &&
        llvm::none_of(op->getOperandTypes(), needsTileLowering) &&
        llvm::none_of(op->getResultTypes(), needsTileLowering)) {
      for (Region &region : op->getRegions())
        for (Block &nested : region)
          if (failed(lowerBlock(nested)))
            return failure();
      continue;
    }
    // A constant may have been hoisted out of the role that uses it.
    if (!isa<arith::ConstantOp>(op) &&
        !(llvm::all_of(op->getResultTypes(), fitsBlock) &&
          llvm::all_of(op->getOperandTypes(), fitsBlock)))
      return op->emitOpError("has a layout that does not match the kernel's "
                             "known_block_size");
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    if (failed(lowerOp(op)))
      return failure();
    lowered.push_back(op);
  }
  return success();
}

/// About how many ops a thread gets for `op`, without those in a loop's body.
static int64_t estimateThreadOps(Operation *op) {
  int64_t count = 1;
  if (auto copy = dyn_cast<CopyOp>(op))
    return copy.getDestination().getType().getBytes() /
           (accy::kVectorBytes * getThreadCount(op));
  for (Type type : op->getResultTypes())
    if (isTile(type))
      count = std::max(count, countRegisters(type));
  if (auto mma = dyn_cast<MmaOp>(op)) {
    int64_t depth = getShape(mma.getLhs().getType()).column;
    return mma.usesTensorCores() ? count * depth / 16 : count * depth;
  }
  auto load = dyn_cast<LoadOp>(op);
  Operation *computing = load ? load.getMatrix().getDefiningOp() : op;
  int64_t each = 1;
  while (load && isa<LookupOp, LimitOp, ApplyOp>(computing)) {
    computing->walk([&](Operation *) { ++each; });
    computing = computing->getOperand(0).getDefiningOp();
  }
  if (isa<GenerateOp, MapOp, ReduceOp>(computing))
    computing->getRegion(0).walk([&](Operation *) { ++each; });
  return count * each;
}

LogicalResult TileLowering::run(bool inHalves) {
  storesHalves = inHalves;
  constexpr int64_t kMaxThreadOps = 500'000;
  int64_t ops = 0;
  auto addOps = [&](Operation *op) -> WalkResult {
    if ((ops += estimateThreadOps(op)) > kMaxThreadOps)
      return op->emitOpError("takes its kernel past the limit of ")
             << kMaxThreadOps << " ops for each thread";
    return WalkResult::advance();
  };
  if (builder.getKernel().walk(addOps).wasInterrupted() ||
      failed(lowerBlock(builder.getKernel().front())))
    return failure();
  finish();
  for (Operation *op : lowered)
    op->dropAllReferences();
  for (Operation *op : lowered)
    op->erase();
  startLoadsEarly();
  eraseDeadOps(builder.getKernel());
  return success();
}
