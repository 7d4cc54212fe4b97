//===- Rereads.cpp - An operand that many tiles read is made once ---------===//
//
// Each block that reads a computed or unaligned operand does that work again.
// With enough of them, one more launch that leaves it as the tensor cores take
// it is faster.
//
//===----------------------------------------------------------------------===//

#include "Dot.h"

#include "BlockModel.h"
#include "Tensors.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Accy/TensorBuilder.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

/// No more memory is spent on one operand.
static constexpr int64_t kMostStoredBytes = 512 << 20;
/// What an operand adds to a dot's time at the peak rate, as the timing model
/// has it. It passes through a producer's registers, or through those of the
/// warps that multiply; or they unpack it from less than a byte.
static constexpr double kProducedShare = 0.9, kStagedShare = 0.5,
                        kUnpackedShare = 0.1;
/// With less in memory for each element, it is a mask or is made of iotas.
static constexpr double kLeastSourceBytes = 0.25;
static constexpr StringLiteral kReason =
    "so many tiles read it that it is stored once, as the tensor cores take it";

/// If it does, a symbolic dot is marked with the least call for which it would.
static bool pays(const Product &product, Target target, double share,
                 double readBytes, int64_t storedBytes) {
  DotGeneralOp dot = product.op;
  DotTypes types = DotTypes::choose(product, target);
  if (!types.usesTensorCores() || storedBytes > kMostStoredBytes ||
      dot->hasAttr(kFormerWorkAttrName))
    return false;
  double saved =
             share * product.countFlops() / types.getFlopsPerSecond(target.gpu),
         spent =
             kLaunchSeconds + (readBytes + static_cast<double>(storedBytes)) /
                                  target.gpu.memoryBytesPerSecond;
  if (saved > spent && isSymbolic(dot)) {
    auto flops = static_cast<int64_t>(product.countFlops() * spent / saved);
    if (auto other = dot->getAttrOfType<IntegerAttr>(kStoresPastAttrName))
      flops = std::min(flops, other.getInt());
    dot->setAttr(kStoresPastAttrName, Builder(dot).getI64IntegerAttr(flops));
  }
  return saved > spent;
}

static double getStagedShare(const Product &product, Target target) {
  return DotTypes::choose(product, target).getArch(target.gpu).hasProducer
             ? kProducedShare
             : kStagedShare;
}

void accy::storeRereadOperands(Fusion &fusion, const Group &group,
                               const Product &product) {
  for (Value operand : {product.left, product.right}) {
    operand = skipViews(fusion.space, {operand, 0}).tensor;
    auto op = operand.getDefiningOp<ElementwiseOpInterface>();
    if (!op || fusion.claimedOps.contains(op) ||
        fusion.deadlines.contains(operand))
      continue;
    double bytes = fusion.summarize(operand).bytes,
           share = getStagedShare(product, fusion.target);
    // Bytes and their scales reach the warps that multiply without a wait.
    if (bytes < 1.25 && share == kProducedShare)
      share = kStagedShare;
    else if (bytes < 1.25)
      share = bytes < 1 ? kUnpackedShare : 0;
    if (bytes < kLeastSourceBytes ||
        !pays(product, fusion.target, share,
              bytes * static_cast<double>(countElements(operand)),
              countBytes(operand)))
      continue;
    fusion.requireInMemory(operand, group.position);
    fusion.log.add(op, "operand", true, kReason);
  }
}

/// Whether an operand is a plain view, and yet no copy can take it: its rows
/// are not whole words, or the tensor cores cannot transpose them.
static bool isStagedView(const Product &product, bool isLeft, Target target) {
  IndexSpace space;
  Operation *op = skipViews(space, {isLeft ? product.left : product.right, 0})
                      .tensor.getDefiningOp();
  DotTypes types = DotTypes::choose(product, target);
  std::optional<OperandPath> path =
      findPath(product, isLeft, types, types.getArch(target.gpu), {1, 16},
               /*unpacks=*/false);
  return !isa_and_present<ElementwiseOpInterface>(op) && path &&
         !path->copyBytes;
}

/// About what a typical call does of the work at the bounds.
static double getTypicalShare(Operation *op) {
  double share = 1;
  for (const Symbol &symbol :
       Signature::find(op).value_or(Signature()).getSymbols())
    if (symbol.typical > 0)
      share *= static_cast<double>(symbol.typical) /
               static_cast<double>(symbol.bound);
  return share;
}

/// Stores the operand with K last, and zeros after it up to `depth`.
static Value storeAlongK(OpBuilder &builder, Value operand, int64_t dimension,
                         int64_t depth) {
  TensorBuilder b(builder, operand.getLoc());
  int64_t last = getTensorType(operand).getRank() - 1;
  Value padded = padAlong(b, moveDimension(b, operand, dimension, last), last,
                          depth, createZero(b, operand));
  return moveDimension(b, store(builder, padded), last, dimension);
}

void accy::alignOperands(const Product &product, const Planning &planning) {
  DotGeneralOp dot = product.op;
  Target target = planning.target;
  int64_t bytes = std::min(getElementBytes(product.left.getType()),
                           getElementBytes(product.right.getType()));
  if (product.leftSide.contracted.size() != 1 ||
      std::min({product.rows, product.columns, product.depth}) <= kWidestFfn)
    return;
  // Both operands must get the zeros that make such a K whole words, or for
  // TMA whole vectors.
  bool hasTma =
      DotTypes::choose(product, target).getArch(target.gpu).hasProducer &&
      product.covered.depth.isWhole();
  bool pads = product.depth * bytes % (hasTma ? kVectorBytes : 4) != 0;
  std::array dimensions{product.leftSide.contracted[0],
                        product.rightSide.contracted[0]};
  SmallVector<OpOperand *, 2> uses;
  double share = 0;
  int64_t stored = 0;
  for (OpOperand &use : dot->getOpOperands()) {
    Value operand = use.get();
    IndexSpace space;
    int64_t step = llvm::product_of(
        getSizes(operand).drop_front(dimensions[use.getOperandNumber()] + 1));
    bool isStaged = (pads && skipViews(space, {operand, step}).position ==
                                 skipViews(space, {operand, 0}).position + 1) ||
                    isStagedView(product, use.getOperandNumber() == 0, target);
    if (!isStaged && !pads)
      continue;
    uses.push_back(&use);
    share += isStaged ? getStagedShare(product, target) : 0;
    stored += countBytes(operand);
  }
  // Weights cost as much to store for a call of one row.
  if (!pads)
    share *= getTypicalShare(dot);
  if (!pays(product, target, share, static_cast<double>(stored), stored))
    return;

  // Even for one row, a dot would load odd rows more slowly than a copy does.
  if (pads)
    dot->removeAttr(kStoresPastAttrName);
  OpBuilder builder(dot);
  int64_t depth = roundUp(product.depth, pads ? kCacheLineBytes / bytes : 1);
  for (OpOperand *use : uses)
    use->set(storeAlongK(builder, use->get(),
                         dimensions[use->getOperandNumber()], depth));
  planning.log.add(dot, "operand", true,
                   (pads ? "its rows of K are not aligned, and "
                         : "no copy can take it as it lies, and ") +
                       kReason);
}
