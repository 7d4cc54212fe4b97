//===- LowerWgmma.cpp - Products by whole warpgroups ----------------------===//
//
// A warpgroup's sums, and a left operand in registers, lie as they do for
// mma.sync. An operand that an mma loads from shared memory is not loaded at
// all, but described. The instructions are inline PTX, since nvvm.wgmma takes
// no operand from registers, and its wait does not hold back the use of a sum.
//
//===----------------------------------------------------------------------===//

#include "HopperLowering.h"
#include "Products.h"

#include "Accy/Support/Gpu.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

static constexpr int64_t kRows = 64, kMostColumns = 256;
/// The columns that are summed at a time beside a full set of promoted sums.
static constexpr int64_t kPromotedColumns = 64;

void HopperLowering::closeGroup() {
  if (!std::exchange(isGroupOpen, false))
    return;
  emitPtx("wgmma.commit_group.sync.aligned;");
  ++groupsSinceWait;
}

Values HopperLowering::waitForGroups(int64_t pending, ValueRange sums) {
  closeGroup();
  bool waits = mostInFlight > pending;
  mostInFlight = std::min(mostInFlight, pending);
  if (!waits && sums.empty())
    return {};
  // The sums pass through, so that LLVM cannot use them any earlier.
  return emitPtx(waits ? "wgmma.wait_group.sync.aligned " +
                             std::to_string(pending) + ";"
                       : "",
                 {}, sums);
}

void HopperLowering::complete(Registers &tile, int64_t pending) {
  // Without roles there is only mma.sync, which is complete when it returns.
  if (!barriers || !(tile.type.isF32() || tile.type.isInteger(32)))
    return;
  Values sums;
  for (Point point : llvm::make_first_range(tile.elements))
    sums.push_back(getScalar(tile, point));
  for (auto [element, sum] : llvm::zip(llvm::make_second_range(tile.elements),
                                       waitForGroups(pending, sums)))
    element = {sum};
}

/// The descriptor of the block of `shape` at `offset` in a loaded tile.
HopperLowering::Descriptor HopperLowering::describe(LoadOp load, int contracted,
                                                    Point offset, Point shape) {
  Value matrix = load.getMatrix();
  MatrixType type = load.getMatrix().getType();
  SwizzleAttr swizzle = type.getSwizzle();
  int64_t bytes = getElementBytes(type.getElementType()),
          width = swizzle.getWidth();
  auto offsetOf = [&](Point point) {
    return swizzle.getOffsetOfAtom(point, type.getShape());
  };
  Place origin = getOrigin(builder, load);
  Point first =
      offset + Point{origin.row.getConstant(), origin.column.getConstant()};

  Index slot = getSlotOffset(matrix);
  Index start = slot + offsetOf(first) + first[swizzle.getMinor()] % width;
  if (contracted == 1)
    start = start + getWarpgroup() * offsetOf({kRows, 0});
  // All descriptors of a chunk share one base, and differ by constants. These
  // are not negative, though a dynamic range's first trip can make the slot's
  // so.
  int64_t constant =
      start.getConstant() - std::min<int64_t>(slot.getConstant(), 0);
  int64_t end = constant + offsetOf(first + shape + Point{-1, -1}) -
                offsetOf(first) - first[swizzle.getMinor()] % width + 8 * width;
  Value address =
      getAddress(createPointer(getSharedBuffer(matrix), start - constant, end));
  auto word = [&](int64_t value) {
    return builder.getConstant(
        builder.getI32IntegerAttr(static_cast<int32_t>(value)));
  };
  address = arith::ShRUIOp::create(
      builder, arith::AndIOp::create(builder, address, word(0x3FFFF)), word(4));

  // The leading offset, between panels, matters only across K. The stride is
  // between groups of 8 lines. Both count 16 bytes.
  bool transposed = swizzle.getMinor() != contracted;
  int64_t leading =
      transposed
          ? offsetOf(Point::along(swizzle.getMinor(), width)) * bytes / 16
          : 1;
  auto mode = static_cast<uint32_t>(8 - llvm::Log2_64(width * bytes));
  return {arith::AddIOp::create(builder, address,
                                word(leading << 16 | constant * bytes / 16)),
          mode << 30 | static_cast<uint32_t>(8 * width * bytes / 16),
          transposed};
}

static std::string spellType(Type type, bool isUnsigned) {
  if (type.isInteger())
    return isUnsigned ? "u8" : "s8";
  if (type.isFloat(8))
    return isa<Float8E5M2Type>(type) ? "e5m2" : "e4m3";
  return type.isF32() ? "tf32" : type.isF16() ? "f16" : "bf16";
}

static std::string spellRegisters(size_t first, size_t count) {
  auto names =
      llvm::map_range(llvm::seq(first, first + count), [](size_t number) {
        return "$" + std::to_string(number);
      });
  return "{" + llvm::join(llvm::to_vector(names), ", ") + "}";
}

/// One instruction. `lhs` is empty if that operand is described. It adds to
/// `sums` if the i32 `keeps` is not zero.
Values HopperLowering::emitWgmma(MmaOp mma, Point corner, int64_t k,
                                 ValueRange lhs, ValueRange sums, Value keeps) {
  Type element = getElementTypeOrSelf(mma.getLhs());
  int64_t depth = 32 / getElementBytes(element),
          columns = 2 * static_cast<int64_t>(sums.size());
  Descriptor right = describe(mma.getRhs().getDefiningOp<LoadOp>(), 0,
                              {k, corner.column}, {depth, columns});
  Values operands{right.low, keeps};
  std::string text = llvm::formatv(
      "{{\n\t.reg .b64 a, b;\n\t.reg .pred keep;\n"
      "\tsetp.ne.b32 keep, ${0}, 0;\n\tmov.b64 b, {{${1}, {2}};\n",
      sums.size() + 1, sums.size(), right.high);
  std::string left = spellRegisters(sums.size() + 2, lhs.size()), flags;
  llvm::append_range(operands, lhs);
  if (lhs.empty()) {
    Descriptor described = describe(mma.getLhs().getDefiningOp<LoadOp>(), 1,
                                    {corner.row, k}, {kRows, depth});
    operands.push_back(described.low);
    text += llvm::formatv("\tmov.b64 a, {{${0}, {1}};\n", sums.size() + 2,
                          described.high);
    left = "a";
    flags = described.transposed ? ", 1" : ", 0";
  }
  flags += right.transposed ? ", 1" : ", 0";
  text += llvm::formatv(
      "\twgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{4} {5}, {6}, b, "
      "keep{7}{8};\n\t}",
      columns, depth, element.isInteger() ? "s32" : "f32",
      spellType(element, mma.getLhsUnsigned()),
      spellType(getElementTypeOrSelf(mma.getRhs()), mma.getRhsUnsigned()),
      spellRegisters(0, sums.size()), left, element.isInteger() ? "" : ", 1, 1",
      getElementBytes(element) == 2 ? flags : "");
  isGroupOpen = true;
  mostInFlight = INT64_MAX;
  return emitPtx(text, operands, sums, !matchPattern(keeps, m_Zero()));
}

Values HopperLowering::getLeftWords(MmaOp mma, int64_t row) {
  Values words;
  if (mma.getLhsShared())
    return words;
  Type type = mma.getLhs().getType();
  int64_t depth = 32 / getElementBytes(type);
  for (int64_t k = 0; k < getShape(type).column; k += depth)
    for (Point step : getLeftSteps(mma, depth))
      words.push_back(getOperandWord(mma, 0, Point{row, k} + step));
  return words;
}

/// Whatever wrote the registers that wgmma reads must come before a fence. It
/// also serves the mma that continues these sums, if its operand is ready.
void HopperLowering::fenceOperands(MmaOp mma, Values &lhs,
                                   MutableArrayRef<Value> sums) {
  auto next = mma->hasOneUse() ? dyn_cast<MmaOp>(*mma->user_begin()) : nullptr;
  Values later;
  if (next && next.readsShared(1) && !lhs.empty() && !mma.getPromote() &&
      llvm::is_contained(
          {mma->getNextNode(), mma->getNextNode()->getNextNode()},
          next.getOperation()) &&
      tiles.contains(next.getLhs().getAsOpaquePointer()) &&
      getShape(mma.getType()).row ==
          getLayout(mma.getType()).getAtomShape().row)
    later = getLeftWords(next, 0);
  // An operand that a loop holds was loaded before it, and needs no copy.
  auto load = mma.getLhs().getDefiningOp<LoadOp>();
  bool isHeld = load && load->getBlock() != mma->getBlock() &&
                getElementBytes(load.getType()) == 2 &&
                load.getMatrix().getType().isShared();
  auto written = llvm::concat<Value>(
      MutableArrayRef(lhs).drop_front(isHeld ? lhs.size() : 0), sums, later);
  Values fenced = emitPtx("wgmma.fence.sync.aligned;", {},
                          llvm::to_vector_of<Value>(written));
  llvm::copy(fenced, written.begin());
  if (!later.empty())
    fencedOperands[next] = later;
}

/// A zero that ptxas does not know to be one: kernels with roles have flat
/// grids.
static Value getHiddenZero(ThreadBuilder &builder) {
  return NVVM::BlockIdZOp::create(builder, builder.getI32Type());
}

void HopperLowering::lowerWarpgroupMma(MmaOp mma) {
  if (tiles.contains(mma.getResult().getAsOpaquePointer()))
    return;
  SmallVector<MmaOp, 2> parts{mma};
  if (mma.getJoinsNext())
    parts.push_back(getNextProduct(mma));
  Point shape = getShape(mma.getType());
  int64_t columns = shape.column * static_cast<int64_t>(parts.size());
  int64_t contracted = getShape(mma.getLhs().getType()).column;
  int64_t depth = 32 / getElementBytes(mma.getLhs().getType());
  bool promotes = mma.getPromote() && mma.getType().getElementType().isF32();
  bool startsAtZero = promotes || llvm::all_of(parts, [](MmaOp part) {
                        Value sums = part.getAccumulator();
                        return matchPattern(sums, m_PosZeroFloat()) ||
                               matchPattern(sums, m_Zero());
                      });
  bool writesSums = !startsAtZero && mma.getAccumulator().getDefiningOp() &&
                    !mma.getAccumulator().getDefiningOp<MmaOp>();
  auto getFlag = [&](bool value) {
    return builder.getConstant(builder.getI32IntegerAttr(value));
  };
  for (MmaOp part : parts)
    define(part) = lookup(part.getAccumulator());

  int64_t piece = promotes && columns > 2 * kPromotedColumns ? kPromotedColumns
                                                             : kMostColumns;
  int64_t rowStep = getLayout(mma.getType()).getAtomShape().row;
  for (Point corner; corner.row < shape.row;) {
    SmallVector<Registers::Element *> elements;
    Values sums;
    for (int64_t column = corner.column;
         column < std::min(columns, corner.column + piece); column += 8) {
      Registers &tile = lookup(parts[column / shape.column]);
      for (Point step : getSumSteps(mma)) {
        Point point = Point{corner.row, column % shape.column} + step;
        sums.push_back(getScalar(tile, point));
        elements.push_back(&tile.elements[point]);
      }
    }
    Values partial = sums, lhs = fencedOperands.lookup(mma);
    bool isFenced = !lhs.empty();
    if (!isFenced)
      lhs = getLeftWords(mma, corner.row);
    Value keeps = getFlag(!startsAtZero);
    // ptxas puts off the additions of promoted sums until it has to spill. It
    // cannot if the next sums start in the same registers.
    if (promotes && promoted.size() == sums.size() &&
        promoted[0].getParentBlock() == builder.getInsertionBlock()) {
      partial = promoted;
      keeps = getHiddenZero(builder);
    }
    if (!isGroupOpen || writesSums || (!isFenced && !lhs.empty()))
      fenceOperands(mma, lhs, writesSums ? partial : MutableArrayRef<Value>());
    for (int64_t k = 0; k < contracted; k += depth) {
      partial = emitWgmma(mma, corner, k,
                          lhs.empty() ? ValueRange()
                                      : ValueRange(lhs).slice(4 * k / depth, 4),
                          partial, keeps);
      keeps = getFlag(true);
    }
    if (promotes) {
      promoted = partial = waitForGroups(0, partial);
      for (auto [addend, sum] : llvm::zip_equal(partial, sums))
        addend = arith::AddFOp::create(builder, sum, addend);
    }
    for (auto [element, sum] : llvm::zip_equal(elements, partial))
      *element = {sum};
    corner = corner.column + piece < columns ? corner + Point{0, piece}
                                             : Point{corner.row + rowStep, 0};
  }
}
