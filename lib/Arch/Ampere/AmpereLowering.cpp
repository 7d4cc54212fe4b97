//===- AmpereLowering.cpp - Asynchronous copies ---------------------------===//

#include "AmpereLowering.h"

#include "Accy/Support/Gpu.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

/// A ring that is filled through registers has no copies to wait for.
static bool hasCopies(Value ring) {
  return llvm::any_of(ring.getUsers(), [](Operation *user) {
    return llvm::any_of(user->getUsers(), llvm::IsaPred<CopyOp>);
  });
}

LogicalResult AmpereLowering::lowerCopy(CopyOp copy) {
  if (copy.getTma())
    return copy.emitOpError("can use TMA only in a kernel with warpgroups");
  Value matrix = copy.getDestination();
  MatrixType type = copy.getDestination().getType();
  int minor = type.getSwizzle().getMinor();
  ViewOp view = getCopiedView(copy.getSource(), minor);
  Place origin = getOrigin(builder, copy);
  int64_t width = std::min(getAlignedWidth(builder, view, origin, minor),
                           type.getSwizzle().getWidth());
  int64_t bytes = width * getElementBytes(type.getElementType());
  if (bytes < 4 || !llvm::isPowerOf2_64(threads))
    return copy.emitOpError("needs neighbours that are aligned to 4 bytes, and "
                            "a power of two of threads");

  // Lanes cover a cache line. A thread's copies along a row share one address.
  LayoutAttr layout = getBlockedLayout(builder.getContext(), type.getShape(),
                                       Point::along(minor, width, 1), minor,
                                       threads, kCacheLineBytes / bytes);
  SmallVector<Point> steps = layout.getThreadSteps();
  Point shape = copy.getSource().getType().getShape();
  Place start = origin + getThreadPlace(steps);
  Value buffer = getSharedBuffer(matrix);
  SmallVector<Point> points = layout.getRegisterPoints(type.getShape());
  llvm::erase_if(points, [&](Point point) { return point[minor] % width; });
  SmallVector<LimitOp> limits;
  Value source = copy.getSource();
  for (; source.getDefiningOp<LimitOp>(); source = limits.back().getSource())
    limits.push_back(source.getDefiningOp<LimitOp>());

  builder.ifThen(isFirstCopy(layout), [&] {
    for (Point point : points) {
      Value to = createPointer(
          buffer, getSharedOffset(matrix, steps, {}, point), width);
      Place place = confine(start + point, shape);
      if (auto lookup = source.getDefiningOp<LookupOp>())
        lookUp(lookup, place);
      ThreadBuilder::Address address{getOffset(builder, view, place), nullptr};
      if (followsSizes(builder, view))
        address = locate(builder, view, place);
      Value from = createPointer(view.getBuffer(), address.offset, width);
      // A copy of size 0 reads nothing, and fills its destination with zeros.
      Value isRead = isInside(start + point, shape);
      isRead = builder.both(isRead, address.isValid
                                        ? address.isValid
                                        : isStored(builder, view, place));
      for (LimitOp limit : limits)
        isRead = builder.both(isRead, isInRange(limit, start + point));
      Value whole = builder.getConstant(
          builder.getI32IntegerAttr(static_cast<int32_t>(bytes)));
      Value size =
          builder.select(isRead, whole, builder.getZero(whole.getType()));
      NVVM::CpAsyncOp::create(builder, to, from, bytes,
                              bytes == kVectorBytes
                                  ? NVVM::LoadCacheModifierKind::CG
                                  : NVVM::LoadCacheModifierKind::CA,
                              size == whole ? Value() : size);
    }
  });
  if (!matrix.getDefiningOp<SlotOp>()) {
    NVVM::CpAsyncCommitGroupOp::create(builder);
    NVVM::CpAsyncWaitGroupOp::create(builder, 0);
  }
  return success();
}

LogicalResult AmpereLowering::lowerOp(Operation *op) {
  if (auto copy = dyn_cast<CopyOp>(op))
    return lowerCopy(copy);
  auto mma = dyn_cast<MmaOp>(op);
  if (mma && mma.getInstruction() == Instruction::Wgmma)
    return mma.emitOpError(
        "can be done by wgmma only in a kernel with warpgroups");
  if (mma && mma.getInstruction() == Instruction::MmaSync) {
    lowerTensorCoreMma(mma);
  } else if (auto commit = dyn_cast<CommitOp>(op)) {
    if (hasCopies(commit.getRing()))
      NVVM::CpAsyncCommitGroupOp::create(builder);
  } else if (auto wait = dyn_cast<WaitOp>(op)) {
    if (hasCopies(wait.getRing()))
      NVVM::CpAsyncWaitGroupOp::create(builder, wait.getPending());
  } else {
    return TileLowering::lowerOp(op);
  }
  return success();
}
