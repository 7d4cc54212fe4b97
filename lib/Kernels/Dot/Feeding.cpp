//===- Feeding.cpp - How a dot's operands reach the tensor cores ----------===//

#include "Feeding.h"

#include "DeepWarps.h"
#include "OperandPath.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace accy;

static constexpr int64_t kWordBits = 32;

Feeding::Feeding(const DotShape &shape, const DotTypes &types,
                 const Schedule &schedule)
    : wideBits(8 * types.getBytes()),
      deepWarps(countDeepWarps(types, schedule)),
      mayReorder(!getArch(schedule).multipliesShared) {
  const Arch &arch = getArch(schedule);
  int64_t warpsM = schedule.threads / kWarpSize / schedule.warpsN / deepWarps;
  auto add = [&](const Product &product, bool isLeft) {
    IndexSpace space;
    Index batch = space.addPosition(shape.countBatch());
    std::optional<OperandPath> path = OperandPath::find(
        space, {isLeft ? product.rows : product.columns, shape.countDepth()}, 1,
        [&](const Index &free, const Index &k) {
          return shape.getOperand(space, product, isLeft, batch, free, k);
        },
        isLeft ? types.left : types.right,
        isLeft && schedule.swap ? getBaseArch() : arch,
        isLeft ? RowSplit{schedule.warpsN, schedule.tileN / schedule.warpsN}
               : RowSplit{warpsM, schedule.tileM / warpsM},
        /*unpacks=*/true);
    Operand &operand = operands.emplace_back(
        Operand{.isLeft = isLeft,
                .extent = isLeft ? schedule.tileM : schedule.tileN,
                .bits = wideBits});
    if (!path || !path->copyBytes)
      return;
    operand.isCopied = true;
    int64_t storedBits = 8 * getElementBytes(path->source.getType());
    if (path->widens)
      operand.bits = storedBits / (path->packing.row * path->packing.column);
    operand.isPacked = path->packing != tile::Point{1, 1};
    operand.isAlongK = path->minor == 1;
    operand.shared = path->packing[1 - path->minor];
    // ldmatrix transposes pairs of bytes, and words can be loaded across K.
    int64_t along = operand.isAlongK || storedBits == kWordBits
                        ? kWordBits / storedBits
                        : 2 * operand.isPacked;
    bool takesPairs = path->widens && !operand.isAlongK && storedBits == 8;
    operand.lines = path->packing.row * (takesPairs ? 2 : 1);
    if (along * path->packing.column > 2 || (along && !operand.isPacked))
      operand.neighbours = along * path->packing.column;
  };
  // A norm's rows are held, and take no part in the ring.
  if (shape.norm.empty())
    add(shape.product, true);
  else
    operands.push_back(
        {.isLeft = true, .extent = 0, .isCopied = true, .bits = wideBits});
  add(shape.product, false);
  if (shape.twin)
    add(*shape.twin, shape.isSwapped);
  // wgmma takes only its left operand from registers.
  for (const Operand &operand : operands)
    if (operand.isLeft)
      spread.row = std::max(spread.row, std::min<int64_t>(operand.lines, 2));
    else if (mayReorder && !shape.halves)
      spread.column = std::max(
          spread.column,
          std::gcd(operand.lines,
                   std::max<int64_t>(schedule.tileN / schedule.warpsN / 8, 1)));
  setDepth(schedule.tileK);
}

void Feeding::setDepth(int64_t depth) {
  constexpr int64_t kBoxAlignment = 128;
  stageBytes = neighbours = 0;
  hasWholeRows = true;
  for (const Operand &operand : operands) {
    hasWholeRows &=
        !operand.isPacked || operand.countLineBytes(depth) % kVectorBytes == 0;
    stageBytes +=
        roundUp(operand.extent * depth * operand.bits / 8, kBoxAlignment);
    neighbours = std::max(neighbours, operand.neighbours);
  }
  // A quad loads two words of each line at once.
  if (!mayReorder || neighbours * wideBits <= kWordBits ||
      depth % (8 * neighbours * deepWarps) != 0 ||
      llvm::any_of(operands,
                   [](const Operand &operand) { return !operand.neighbours; }))
    neighbours = 0;
}
