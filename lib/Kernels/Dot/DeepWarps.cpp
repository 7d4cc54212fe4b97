//===- DeepWarps.cpp - The warps of a block share out each trip's K -------===//

#include "DeepWarps.h"

using namespace mlir;
using namespace accy;

int64_t accy::countDeepWarps(const DotTypes &types, const Schedule &schedule) {
  if (schedule.tileM != kDeepRows || schedule.warpgroups ||
      !types.usesTensorCores() || schedule.warpsN < 1)
    return 1;
  return std::max<int64_t>(schedule.threads / kWarpSize / schedule.warpsN, 1);
}

tile::MmaLayouts accy::turnWarpsAlongK(const tile::MmaLayouts &layouts,
                                       int64_t depth) {
  auto turn = [&](LayoutAttr layout, int contracted) {
    SmallVector<Point> registers(layout.getRegisters()),
        warps(layout.getWarps());
    for (int64_t k = layout.getAtomShape()[contracted]; k < depth; k *= 2)
      registers.push_back(Point::along(contracted, k));
    for (auto [step, ofSums] : llvm::zip_equal(warps, layouts.sums.getWarps()))
      if (ofSums.row)
        step = Point::along(contracted, ofSums.row / kDeepRows * depth);
    return LayoutAttr::get(layout.getContext(), registers, layout.getLanes(),
                           warps);
  };
  return {turn(layouts.lhs, 1), turn(layouts.rhs, 0), layouts.sums};
}

Value accy::addDeepSums(Kernel &kernel, Value parts) {
  ThreadBuilder &builder = kernel.builder;
  MLIRContext *context = builder.getContext();
  TileEmitter tiles(kernel);
  auto type = cast<RankedTensorType>(parts.getType());
  Type element = type.getElementType();
  Point all = tile::getShape(type), one{kDeepRows, all.column};
  int64_t bytes = getElementBytes(element);
  LayoutAttr layout = tile::getBlockedLayout(
      context, one, {1, kVectorBytes / bytes}, 1, kernel.schedule.threads);
  Value shared = tile::AllocOp::create(
      builder,
      tile::MatrixType::get(
          context, all, element,
          tile::chooseSwizzle(all, 1, bytes, tile::getLayout(type), layout)),
      IntegerAttr());
  tiles.store(parts, shared, {0, 0});

  Type total = tile::getTileType(one, element, layout);
  Values terms;
  for (int64_t row = 0; row < all.row; row += kDeepRows)
    terms.push_back(tiles.load(total, shared, {row, 0}));
  return tiles.map(total, terms, [&](ValueRange elements) {
    Value sum = elements[0];
    for (Value term : elements.drop_front())
      sum = arith::AddFOp::create(builder, sum, term);
    return sum;
  });
}
