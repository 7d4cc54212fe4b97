//===- ControlOps.cpp - Imports while, case and if ------------------------===//

#include "Accy/Conversion/Importing.h"
#include "SourceOp.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

using Regions = SmallVector<OwnedRegion>;

static FailureOr<Regions> importRegions(SourceOp &source,
                                        ArrayRef<Sizes> arguments = {}) {
  Regions regions;
  for (unsigned number : llvm::seq(source.op->getNumRegions()))
    if (!regions.emplace_back(
            source.importRegion(number, RegionRole::Body, arguments)))
      return failure();
  return regions;
}

Values accy::isolateRegions(ArrayRef<OwnedRegion> regions, SizeTracker &sizes) {
  llvm::SetVector<Value> captured;
  auto forEachCapture = [](Block &block, auto visit) {
    for (Operation &op : block)
      for (OpOperand &use : op.getOpOperands())
        if (use.get().getParentBlock() != &block)
          visit(use);
  };
  for (const OwnedRegion &region : regions)
    forEachCapture(region->front(), [&](OpOperand &use) {
      if (!getSplatElement(use.get()) && !use.get().getDefiningOp<SizeOp>())
        captured.insert(use.get());
    });
  for (const OwnedRegion &region : regions) {
    Block &block = region->front();
    IRMapping inside;
    for (auto [number, value] : llvm::enumerate(captured))
      inside.map(value,
                 block.insertArgument(number, value.getType(), value.getLoc()));
    forEachCapture(block, [&](OpOperand &use) {
      if (!inside.contains(use.get()))
        block.push_front(use.get().getDefiningOp()->clone(inside));
      sizes.set(inside.lookup(use.get()), sizes.get(use.get()));
      use.set(inside.lookup(use.get()));
    });
  }
  return Values(captured.getArrayRef());
}

static Imported importWhile(SourceOp &source) {
  if (source.op->getNumRegions() != 2)
    return source.error() << "needs a condition and a body";
  FailureOr<Regions> regions =
      importRegions(source, llvm::map_to_vector(source.operands, [&](Value x) {
                      return source.sizes.get(x);
                    }));
  if (failed(regions))
    return failure();
  if (source.operands.empty())
    return Values();
  Values operands = isolateRegions(*regions, source.sizes);
  NamedAttribute segments(LoopOp::getOperandSegmentSizeAttr(),
                          source.builder.getDenseI32ArrayAttr(
                              {static_cast<int32_t>(operands.size()),
                               static_cast<int32_t>(source.operands.size())}));
  operands.append(source.operands);
  return source.create(LoopOp::getOperationName(), operands, segments,
                       *regions);
}

static Imported createCase(SourceOp &source, Value index) {
  FailureOr<Regions> regions = importRegions(source);
  if (failed(regions))
    return failure();
  if (source.op->getNumResults() == 0)
    return Values();
  Values operands{index};
  operands.append(isolateRegions(*regions, source.sizes));
  return source.create(CaseOp::getOperationName(), operands, {}, *regions);
}

static LogicalResult expectScalar(SourceOp &source, Type element) {
  Type type = RankedTensorType::get({}, element);
  if (source.operands.size() != 1 || source.operands[0].getType() != type)
    return source.error() << "needs one operand of type " << type;
  return success();
}

static Imported importCase(SourceOp &source) {
  if (failed(expectScalar(source, source.builder.getI32Type())))
    return failure();
  return createCase(source, source.operands[0]);
}

static Imported importIf(SourceOp &source) {
  if (failed(expectScalar(source, source.builder.getI1Type())))
    return failure();
  if (source.op->getNumRegions() != 2)
    return source.error() << "needs two branches";
  TensorBuilder b = source.tensors();
  return createCase(source, b.convert(b.make<NotOp>(source.operands[0]),
                                      source.builder.getI32Type()));
}

void accy::stablehlo::addControlConverters(Converters &converters) {
  converters["stablehlo.case"] = importCase;
  converters["stablehlo.if"] = importIf;
  converters["stablehlo.while"] = importWhile;
}
