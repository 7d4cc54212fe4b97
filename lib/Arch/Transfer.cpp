//===- Transfer.cpp - How a matrix reaches shared memory ------------------===//

#include "Accy/Arch/Transfer.h"

#include "Accy/Arch/Arch.h"
#include "Accy/Dialect/Tile/Layouts.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

/// A swizzle gives 8 lines banks of their own. Where a thread writes less than
/// a vector of each, the lanes that are served with those 8 fill the vectors.
static LayoutAttr fillVectors(LayoutAttr writer, int minor, int64_t run,
                              int64_t vector) {
  SmallVector<Point> steps = writer.getThreadSteps();
  for (auto *next = steps.begin() + 3; run < vector; run *= 2, ++next)
    if (auto *found = std::find(next, steps.end(), Point::along(minor, run));
        found != steps.end())
      std::rotate(next, found, found + 1);
  return LayoutAttr::get(writer.getContext(), writer.getRegisters(),
                         ArrayRef(steps).take_front(5),
                         ArrayRef(steps).drop_front(5));
}

Transfer Transfer::plan(ThreadBuilder &builder, Value source,
                        const Place &origin, Point shape, LayoutAttr reader,
                        int contracted, int64_t threads) {
  MLIRContext *context = builder.getContext();
  Type element = cast<MatrixType>(source.getType()).getElementType();
  int64_t bytes = getElementBytes(element), vector = kVectorBytes / bytes;
  const Arch &arch = getArch(builder.getKernel());
  int sourceMinor = getMinorDimension(builder, source);
  // Bytes that are not in words along K are to be widened, and may lie either
  // way.
  bool transposes = arch.transposes(bytes) ||
                    (bytes == 1 && getRunLength(reader, contracted) < 4);
  int minor = transposes ? sourceMinor : contracted;

  ViewOp view = getCopiedView(source, minor);
  int64_t aligned = view && minor == sourceMinor
                        ? getAlignedWidth(builder, view, origin, minor)
                        : 0;
  bool isAsynchronous =
      aligned * bytes >= 4 && arch.canCopy(builder, source, minor);
  // A transposing thread reads a word from each of several lines. The swizzles
  // that products read have no room for lanes that stride over lines.
  Point perThread =
      Point::along(minor, isAsynchronous ? aligned : vector,
                   minor == sourceMinor || arch.multipliesShared ? 1 : 4);
  // Such rows are held as words, and so twice as many.
  bool isPacked = view && view == source.getDefiningOp() &&
                  hasOddRows(builder, view, origin);
  Point piece = arch.getStagedPiece(shape, minor, threads * (isPacked ? 2 : 1));
  LayoutAttr writer =
      getBlockedLayout(context, piece, perThread, sourceMinor, threads);
  // In a small piece it takes fewer lines, or other threads would repeat it.
  while (perThread[1 - minor] > 1 && perThread[minor] * bytes > 4 &&
         llvm::is_contained(writer.getThreadSteps(), Point{})) {
    perThread = Point::along(minor, perThread[minor] / 2, perThread[1 - minor]);
    writer = getBlockedLayout(context, piece, perThread, sourceMinor, threads);
  }
  if (perThread[1 - minor] > 1)
    writer = fillVectors(writer, minor, perThread[minor], vector);
  SwizzleAttr swizzle = arch.chooseSwizzle(shape, minor, bytes, writer, reader);
  return {MatrixType::get(context, shape, element, swizzle),
          isAsynchronous ? LayoutAttr() : writer, piece};
}

void Transfer::build(ThreadBuilder &builder, Value source, const Place &origin,
                     Value shared) const {
  auto materialize = [&](const Place &place) {
    Value row = builder.materialize(place.row);
    return std::pair(row, builder.materialize(place.column));
  };
  if (!registers) {
    auto [row, column] = materialize(origin);
    CopyOp::create(builder, source, row, column, shared, /*tma=*/false);
    return;
  }
  int major = 1 - destination.getSwizzle().getMinor();
  Point step = Point::along(major, piece[major]);
  Type tile = getTileType(piece, destination.getElementType(), registers);
  builder.forEach(0, destination.getShape()[major] / piece[major], {},
                  [&](const Index &number, ValueRange) {
                    Place place{number * step.row, number * step.column};
                    auto [row, column] = materialize(origin + place);
                    Value loaded =
                        LoadOp::create(builder, tile, source, row, column);
                    std::tie(row, column) = materialize(place);
                    StoreOp::create(builder, loaded, shared, row, column);
                    return Values();
                  });
}
