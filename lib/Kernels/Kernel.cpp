//===- Kernel.cpp - A work becomes a gpu.func -----------------------------===//

#include "Kernel.h"

#include "Accy/Builders/TileLoops.h"
#include "Accy/Support/AttributeNames.h"

using namespace mlir;
using namespace accy;

static gpu::GPUFuncOp createFunction(OpBuilder &builder, StringRef name,
                                     const PlannedWork &plan) {
  WorkOp work = plan.work;
  KernelDescription description = plan.describe();
  SmallVector<Type> types;
  for (BlockArgument tensor : work.getBody().getArguments()) {
    Type element = getStoredType(tensor.getType());
    if (tensor.getArgNumber() >= work.getInputs().size() &&
        plan.shape->storesBits(plan.target))
      element = builder.getIntegerType(element.getIntOrFloatBitWidth());
    types.push_back(MemRefType::get(countElements(tensor), element));
  }
  StringRef kind = stringifyWorkKind(work.getKind());
  auto kernel = gpu::GPUFuncOp::create(builder, work.getLoc(), name,
                                       builder.getFunctionType(types, {}));
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                  builder.getUnitAttr());
  kernel->setAttr(kKindAttrName, builder.getStringAttr(kind));
  kernel->setAttr(kScheduleAttrName,
                  description.schedule.getAttribute(builder.getContext()));
  // The builder widens this if an index needs it.
  bool isLarge = llvm::any_of(work.getBody().getArguments(), [](Value tensor) {
    return !llvm::isInt<32>(countElements(tensor));
  });
  kernel->setAttr(kIndexBitsAttrName,
                  builder.getI64IntegerAttr(isLarge ? 64 : 32));
  kernel.setKnownBlockSize(
      {{static_cast<int32_t>(description.schedule.threads), 1, 1}});
  if (Attribute coverages = work->getAttr(kCoveragesAttrName))
    kernel->setAttr(kCoveragesAttrName, coverages);
  if (!description.blocksOfCall.isConstant())
    kernel->setAttr(kBlocksAttrName, getSizeAttr(builder.getContext(),
                                                 description.blocksOfCall));
  if (description.schedule.persistent || kernel->hasAttr(kBlocksAttrName))
    kernel->setAttr(kMaxBlocksAttrName,
                    builder.getI64IntegerAttr(description.blocks));
  else
    kernel.setKnownGridSize({{static_cast<int32_t>(description.blocks), 1, 1}});
  SmallVector<DictionaryAttr> attributes(types.size());
  for (auto [input, attribute] : llvm::zip(work.getInputs(), attributes))
    if (!llvm::is_contained(work.getOutputs(), input))
      attribute = builder.getDictionaryAttr(
          NamedAttribute(kReadOnlyAttrName, builder.getUnitAttr()));
  kernel.setAllArgAttrs(attributes);
  return kernel;
}

gpu::GPUFuncOp PlannedWork::createKernel(OpBuilder &builder,
                                         StringRef name) const {
  gpu::GPUFuncOp function = createFunction(builder, name, *this);
  {
    Kernel kernel(function, work, schedule, target);
    shape->emit(kernel);
    gpu::ReturnOp::create(kernel.builder);
  }
  tile::eraseDeadOps(function);
  return function;
}
