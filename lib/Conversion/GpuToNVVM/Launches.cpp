//===- Launches.cpp - A launch takes over its kernel's shape --------------===//

#include "Patterns.h"

#include "Accy/Dialect/Accy/Schedule.h"
#include "Accy/Support/Gpu.h"
#include "Accy/Support/Grid.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace accy;

using Sizes = std::array<int64_t, 3>;

/// A size that is not a constant counts as -1.
static Sizes getSizes(gpu::KernelDim3 sizes) {
  auto get = [](Value size) { return getConstantIntValue(size).value_or(-1); };
  return {get(sizes.x), get(sizes.y), get(sizes.z)};
}

/// The kernel's code rests on its known sizes, so a launch cannot have others.
static LogicalResult checkLaunch(gpu::GPUFuncOp kernel,
                                 gpu::LaunchFuncOp launch) {
  auto refuse = [&] {
    return emitError(launch.getLoc(), "the launch of @") << kernel.getName();
  };
  if (launch.hasClusterSize())
    return refuse() << " has clusters, which are not supported";
  Value shared = launch.getDynamicSharedMemorySize();
  if (shared && !isConstantIntValue(shared, getDynamicSharedBytes(kernel)))
    return refuse() << " asks for other shared memory than the kernel's "
                    << kSharedBytesAttrName;

  Sizes grid = getSizes(launch.getGridSizeOperandValues()),
        block = getSizes(launch.getBlockSizeOperandValues());
  ArrayRef<int32_t> knownBlock = kernel.getKnownBlockSizeAttr();
  std::optional<ArrayRef<int32_t>> knownGrid = kernel.getKnownGridSize();
  // In stored IR, a launch may not count the producer's warpgroup.
  if (Schedule::find(kernel).value_or(Schedule()).warpgroups &&
      block[0] == knownBlock[0] - kWarpgroupSize)
    block[0] = knownBlock[0];
  bool fitsGrid = !knownGrid || llvm::equal(grid, *knownGrid);
  if (fitsGrid && llvm::equal(block, knownBlock))
    return success();
  if (constexpr Sizes kOnes{1, 1, 1}; grid == kOnes && block == kOnes) {
    emitWarning(launch.getLoc(), "the launch of @")
        << kernel.getName()
        << " has one thread in all, and gets the kernel's known sizes instead";
    return success();
  }
  return refuse() << " does not have the kernel's "
                  << (fitsGrid ? "known_block_size" : "known_grid_size")
                  << " of " << (fitsGrid ? knownBlock : *knownGrid);
}

LogicalResult accy::copyLaunchShape(gpu::GPUFuncOp kernel,
                                    gpu::LaunchFuncOp launch,
                                    DenseMap<Attribute, Value> &constants) {
  if (failed(checkLaunch(kernel, launch)))
    return failure();
  OpBuilder builder = OpBuilder::atBlockBegin(launch->getBlock());
  auto constant = [&](IntegerAttr value) {
    Value &result = constants[value];
    if (!result || result.getParentBlock() != launch->getBlock())
      result = arith::ConstantOp::create(builder, launch.getLoc(), value);
    return result;
  };
  OpOperand *sizes[] = {
      &launch.getGridSizeXMutable(),  &launch.getGridSizeYMutable(),
      &launch.getGridSizeZMutable(),  &launch.getBlockSizeXMutable(),
      &launch.getBlockSizeYMutable(), &launch.getBlockSizeZMutable()};
  Type type = launch.getGridSizeX().getType();
  for (int i = 0; i < 3; ++i) {
    if (DenseI32ArrayAttr grid = kernel.getKnownGridSizeAttr())
      sizes[i]->set(constant(builder.getIntegerAttr(type, grid[i])));
    sizes[3 + i]->set(constant(
        builder.getIntegerAttr(type, kernel.getKnownBlockSizeAttr()[i])));
  }
  Attribute blocks = kernel->getAttr(kBlocksAttrName);
  if (blocks)
    launch->setAttr(kBlocksAttrName, blocks);
  if (!kernel.getKnownGridSize() &&
      (!blocks || Schedule::find(kernel).value_or(Schedule()).persistent))
    launch->setAttr(kMaxBlocksAttrName, kernel->getAttr(kMaxBlocksAttrName));
  launch.getDynamicSharedMemorySizeMutable().assign(
      constant(builder.getI32IntegerAttr(
          static_cast<int32_t>(getDynamicSharedBytes(kernel)))));
  return success();
}
