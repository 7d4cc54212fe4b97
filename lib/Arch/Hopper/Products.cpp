//===- Products.cpp - Which products wgmma can do -------------------------===//

#include "Products.h"

#include "Accy/Dialect/Tile/Layouts.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

static bool hasWarpgroupRows(MmaOp mma) {
  LayoutAttr sums = getLayout(mma.getType());
  ArrayRef<Point> warps = sums.getWarps();
  return mma.usesTensorCores() && warps.size() >= 2 &&
         sums.getAtomShape().row == int64_t{16} << warps.size() &&
         llvm::all_of(llvm::enumerate(warps), [](auto entry) {
           return entry.value() == Point{int64_t{16} << entry.index(), 0};
         });
}

/// Whether the matrix may change, or pass to the producer, before the mma.
static bool mayChangeBetween(LoadOp load, MmaOp mma) {
  bool isChunk = load.getMatrix().getDefiningOp<SlotOp>();
  auto findChange = [&](Operation *op) {
    return isa<StoreOp, CopyOp, gpu::BarrierOp>(op) ||
                   (isChunk && isa<WaitOp, ReleaseOp>(op))
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return mma->getBlock()
      ->walk(load->getIterator(), mma->getIterator(), findChange)
      .wasInterrupted();
}

/// Why wgmma cannot take operand 0 or 1 from shared memory, if it cannot.
static StringRef findObstacle(ThreadBuilder &builder, MmaOp mma, int operand) {
  if (!mma->getParentOfType<RoleOp>())
    return "it is in no role";
  if (!hasWarpgroupRows(mma))
    return "its warps do not hold 16 rows each, in order";
  if (mma.getSpread()[operand] != 1)
    return "its threads have an operand's lines in another order";
  Type left = mma.getLhs().getType();
  if (getRunLength(getLayout(left), 1) * getElementBytes(left) != 4)
    return "its threads have K in another order";
  auto load = mma->getOperand(operand).getDefiningOp<LoadOp>();
  if (!load || load->getBlock() != mma->getBlock() ||
      !load.getMatrix().getType().isShared())
    return "an operand is not loaded from shared memory in its block";
  MatrixType matrix = load.getMatrix().getType();
  if (!isStandard(matrix))
    return "an operand's swizzle is not a standard one";
  if (matrix.getSwizzle().getMinor() == operand &&
      getElementBytes(load.getType()) != 2)
    return "only a 16-bit operand may have K across its lines";
  Place origin = getOrigin(builder, load);
  if (!origin.row.isConstant() || !origin.column.isConstant())
    return "an operand's place in its matrix is not constant";
  return mayChangeBetween(load, mma) ? "an operand may change after its load"
                                     : "";
}

MmaOp tile::getNextProduct(MmaOp mma) {
  auto load = dyn_cast_if_present<LoadOp>(mma->getNextNode());
  auto next = dyn_cast_if_present<MmaOp>(load ? load->getNextNode()
                                              : mma->getNextNode());
  return next && (!load || next.getRhs() == load) ? next : nullptr;
}

bool tile::isOvertaken(MmaOp mma) {
  auto await =
      mma->hasOneUse() ? dyn_cast<AwaitOp>(*mma->user_begin()) : nullptr;
  if (!await || await->getBlock() != mma->getBlock())
    return false;
  auto later = llvm::filter_to_vector(
      llvm::make_pointer_range(llvm::make_range(std::next(mma->getIterator()),
                                                await->getIterator())),
      llvm::IsaPred<MmaOp, AwaitOp>);
  return later.size() == 1 && isa<MmaOp>(later[0]) &&
         isa<BlockArgument>(later[0]->getOperand(0));
}

/// Whether the next wgmma multiplies the same left operand by the next columns
/// of the same matrix. Pairing makes such neighbours.
static bool canJoinNext(ThreadBuilder &builder, MmaOp mma) {
  auto getTraits = [](MmaOp each) {
    return std::tuple(each.getLhs(), each.getType(), each.getInstruction(),
                      each.getLhsShared(), each.getLhsUnsigned(),
                      each.getRhsUnsigned(), each.getPromote());
  };
  MmaOp next = getNextProduct(mma);
  if (!next || getTraits(next) != getTraits(mma) || next.getJoinsNext() ||
      next.getAccumulator() == mma || next.getAccumulator() == next.getRhs())
    return false;
  auto first = mma.getRhs().getDefiningOp<LoadOp>(),
       second = next.getRhs().getDefiningOp<LoadOp>();
  if (!second || first.getMatrix() != second.getMatrix())
    return false;
  Place expected =
      getOrigin(builder, first) + Point{0, getShape(mma.getType()).column};
  Place actual = getOrigin(builder, second);
  return expected.row == actual.row && expected.column == actual.column;
}

void tile::chooseWarpgroupProducts(gpu::GPUFuncOp kernel) {
  ThreadBuilder builder(kernel);
  SetVector<MmaOp> chosen;
  kernel.walk([&](MmaOp mma) {
    if (mma.getInstruction() || !findObstacle(builder, mma, 1).empty())
      return;
    mma.setInstruction(Instruction::Wgmma);
    mma.setLhsShared(findObstacle(builder, mma, 0).empty());
    chosen.insert(mma);
  });
  MmaOp joined;
  for (MmaOp mma : chosen) {
    if (mma == joined || !canJoinNext(builder, mma) ||
        !chosen.contains(getNextProduct(mma)))
      continue;
    mma.setJoinsNext(true);
    joined = getNextProduct(mma);
  }
}

LogicalResult tile::checkWarpgroupProducts(gpu::GPUFuncOp kernel) {
  ThreadBuilder builder(kernel);
  auto check = [&](MmaOp mma) -> WalkResult {
    for (int operand : {1, 0}) {
      StringRef obstacle =
          mma.readsShared(operand) ? findObstacle(builder, mma, operand) : "";
      if (!obstacle.empty())
        return mma.emitOpError("cannot be done by wgmma: ") << obstacle;
    }
    if (mma.getJoinsNext() && !canJoinNext(builder, mma))
      return mma.emitOpError("can join only a like mma on the next columns");
    return WalkResult::advance();
  };
  return failure(kernel.walk(check).wasInterrupted());
}
