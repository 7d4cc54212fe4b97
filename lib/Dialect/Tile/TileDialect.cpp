//===- TileDialect.cpp - The tile dialect's layouts and types -------------===//

#include "Accy/Dialect/Tile/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy::tile;

#include "Accy/Dialect/Tile/TileDialect.cpp.inc"
#include "Accy/Dialect/Tile/TileEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "Accy/Dialect/Tile/TileAttributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "Accy/Dialect/Tile/TileTypes.cpp.inc"

/// Far past any GPU, and far from overflow.
static constexpr int64_t kMaxStages = 1024, kMaxSharedBytes = 1 << 30,
                         kMaxElements = int64_t{1} << 48;

namespace {
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    if (!isa<LayoutAttr, SwizzleAttr>(attribute))
      return AliasResult::NoAlias;
    os << (isa<LayoutAttr>(attribute) ? "layout" : "swizzle");
    return AliasResult::FinalAlias;
  }
};
} // namespace

void TileDialect::initialize() {
  addAttributes<InstructionAttr, LayoutAttr, SwizzleAttr>();
  addTypes<MatrixType, RingType>();
  addOperations<
#define GET_OP_LIST
#include "Accy/Dialect/Tile/TileOps.cpp.inc"
      >();
  addInterfaces<Aliases>();
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  StringRef name = attribute.getName();
  auto refuse = [&] { return emitError(op->getLoc(), "'") << name << "' "; };
  if (name != kStagesAttrName && name != kChunkBytesAttrName)
    return refuse() << "is no attribute of accy_tile";
  if (!isa<scf::ForOp>(op))
    return refuse() << "belongs on an scf.for";
  int64_t most = name == kStagesAttrName ? kMaxStages : kMaxSharedBytes;
  auto number = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!number || !number.getType().isSignlessIntOrIndex() ||
      number.getValue().slt(1) || number.getValue().sgt(most))
    return refuse() << "must be an integer from 1 to " << most;
  return success();
}

LogicalResult TileDialect::verifyRegionArgAttribute(Operation *op,
                                                    unsigned /*region*/,
                                                    unsigned /*argument*/,
                                                    NamedAttribute attribute) {
  return verifyOperationAttribute(op, attribute);
}

LogicalResult
TileDialect::verifyRegionResultAttribute(Operation *op, unsigned /*region*/,
                                         unsigned /*result*/,
                                         NamedAttribute attribute) {
  return verifyOperationAttribute(op, attribute);
}

LogicalResult accy::tile::verifyKnownAttributes(Operation *op) {
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (!attribute.getName().strref().contains('.'))
      return op->emitOpError("has no attribute ") << attribute.getName();
  return success();
}

static bool isStorable(Type element) {
  return isa<Float8E4M3FNType, Float8E5M2Type, Float16Type, BFloat16Type,
             Float32Type, Float64Type>(element) ||
         llvm::any_of(std::array{8U, 16U, 32U, 64U}, [&](unsigned bits) {
           return element.isSignlessInteger(bits);
         });
}

static bool hasAtMost(Point shape, int64_t elements) {
  return shape.row > 0 && shape.column > 0 &&
         shape.row <= elements / shape.column;
}

bool accy::tile::isTile(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 2 &&
         hasAtMost(getShape(type), kMaxElements) &&
         (isStorable(tensor.getElementType()) ||
          tensor.getElementType().isSignlessInteger(1)) &&
         isa_and_present<LayoutAttr>(tensor.getEncoding()) &&
         getShape(type).isMultipleOf(getLayout(type).getAtomShape());
}

RankedTensorType accy::tile::getTileType(Point shape, Type element,
                                         LayoutAttr layout) {
  return RankedTensorType::get({shape.row, shape.column}, element, layout);
}

Point accy::tile::getShape(Type type) {
  if (auto matrix = dyn_cast<MatrixType>(type))
    return matrix.getShape();
  auto tensor = cast<RankedTensorType>(type);
  return {tensor.getDimSize(0), tensor.getDimSize(1)};
}

LayoutAttr accy::tile::getLayout(Type tile) {
  return cast<LayoutAttr>(cast<RankedTensorType>(tile).getEncoding());
}

SmallVector<Point> accy::tile::getFragmentLanes(int dimension, int64_t perWord,
                                                int64_t spread) {
  return {Point::along(dimension, perWord),
          Point::along(dimension, 2 * perWord),
          Point::along(dimension, 0, spread),
          Point::along(dimension, 0, 2 * spread),
          Point::along(dimension, 0, 4 * spread)};
}

//===----------------------------------------------------------------------===//
// LayoutAttr
//===----------------------------------------------------------------------===//

static ParseResult parseSteps(AsmParser &parser, StringRef name,
                              SmallVector<Point> &steps) {
  auto parseStep = [&] {
    Point &step = steps.emplace_back();
    return failure(parser.parseLSquare() || parser.parseInteger(step.row) ||
                   parser.parseComma() || parser.parseInteger(step.column) ||
                   parser.parseRSquare());
  };
  return failure(
      parser.parseKeyword(name) || parser.parseEqual() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseStep));
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc location = parser.getCurrentLocation();
  SmallVector<Point> registers, lanes, warps;
  if (parser.parseLess() || parseSteps(parser, "registers", registers) ||
      parser.parseComma() || parseSteps(parser, "lanes", lanes) ||
      parser.parseComma() || parseSteps(parser, "warps", warps) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<LayoutAttr>(location, parser.getContext(), registers,
                                       lanes, warps);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  auto printSteps = [&](StringRef prefix, ArrayRef<Point> steps) {
    printer << prefix << " = [";
    llvm::interleaveComma(steps, printer, [&](Point step) {
      printer << '[' << step.row << ", " << step.column << ']';
    });
    printer << ']';
  };
  printSteps("<registers", getRegisters());
  printSteps(", lanes", getLanes());
  printSteps(", warps", getWarps());
  printer << '>';
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<Point> registers,
                                 ArrayRef<Point> lanes, ArrayRef<Point> warps) {
  if (lanes.size() != 5 || warps.size() > 5 || registers.size() > 10)
    return emitError() << "a layout has 5 lane bits, at most 5 warp bits and "
                          "at most 10 register bits";
  if (llvm::any_of(registers, [](Point step) { return step.isZero(); }))
    return emitError() << "a register's step must not be zero";
  Point seen;
  for (Point step : llvm::concat<const Point>(registers, lanes, warps)) {
    if (llvm::popcount<uint64_t>(step.row) +
                llvm::popcount<uint64_t>(step.column) >
            1 ||
        step.row < 0 || step.column < 0)
      return emitError() << "a step must be one bit of the row or the column";
    if ((seen.row & step.row) || (seen.column & step.column))
      return emitError() << "two bits have the same step";
    seen = seen + step;
  }
  if (!llvm::isPowerOf2_64(seen.row + 1) ||
      !llvm::isPowerOf2_64(seen.column + 1))
    return emitError() << "the steps leave holes in the atom";
  return success();
}

Point LayoutAttr::getAtomShape() const {
  Point shape{1, 1};
  for (ArrayRef<Point> steps : {getRegisters(), getLanes(), getWarps()})
    for (Point step : steps)
      shape = shape + step;
  return shape;
}

SmallVector<Point> LayoutAttr::getThreadSteps() const {
  SmallVector<Point> steps(getLanes());
  llvm::append_range(steps, getWarps());
  return steps;
}

SmallVector<Point> LayoutAttr::getRegisterPoints(Point shape) const {
  SmallVector<Point> inAtom{Point{}};
  for (Point step : getRegisters())
    for (size_t known = inAtom.size(), i = 0; i < known; ++i)
      inAtom.push_back(inAtom[i] + step);
  Point atom = getAtomShape();
  SmallVector<Point> points;
  for (int64_t row = 0; row < shape.row; row += atom.row)
    for (int64_t column = 0; column < shape.column; column += atom.column)
      for (Point point : inAtom)
        points.push_back(point + Point{row, column});
  return points;
}

LayoutAttr LayoutAttr::collapse(int dimension) const {
  auto project = [&](ArrayRef<Point> steps) {
    return llvm::map_to_vector(steps, [&](Point step) {
      return Point::along(dimension, 0, step[1 - dimension]);
    });
  };
  auto registers = project(getRegisters());
  llvm::erase(registers, Point{});
  return get(getContext(), registers, project(getLanes()), project(getWarps()));
}

//===----------------------------------------------------------------------===//
// SwizzleAttr
//===----------------------------------------------------------------------===//

LogicalResult SwizzleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  int minor, int64_t width,
                                  ArrayRef<int64_t> lines) {
  if (minor < 0 || minor > 1 || !llvm::isPowerOf2_64(width) || width > 1024 ||
      lines.size() > 10)
    return emitError() << "a swizzle has minor 0 or 1, a width that is a power "
                          "of two up to 1024, and at most 10 lines";
  // A triangular map is a bijection.
  for (auto [bit, line] : llvm::enumerate(lines))
    if (line < width << bit || line >= width << (bit + 1))
      return emitError() << "the highest bit of line " << bit << " must be "
                         << (width << bit);
  return success();
}

Point SwizzleAttr::getAtomShape() const {
  return Point::along(getMinor(), getWidth(), int64_t{1} << getLines().size());
}

int64_t SwizzleAttr::getOffsetInAtom(Point point) const {
  int64_t offset = point[getMinor()] % getWidth();
  for (auto [bit, line] : llvm::enumerate(getLines()))
    if (point[1 - getMinor()] >> bit & 1)
      offset ^= line;
  return offset;
}

int64_t SwizzleAttr::getOffsetOfAtom(Point point, Point shape) const {
  int major = 1 - getMinor();
  int64_t panel = point[getMinor()] / getWidth();
  int64_t line = point[major] - point[major] % getAtomShape()[major];
  return (panel * shape[major] + line) * getWidth();
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

Type MatrixType::parse(AsmParser &parser) {
  SMLoc location = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type element;
  SwizzleAttr swizzle;
  if (parser.parseLess() ||
      parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element) ||
      (succeeded(parser.parseOptionalComma()) &&
       parser.parseAttribute(swizzle)) ||
      parser.parseGreater())
    return {};
  if (shape.size() != 2) {
    parser.emitError(location, "a matrix has two dimensions");
    return {};
  }
  return parser.getChecked<MatrixType>(location, parser.getContext(),
                                       Point{shape[0], shape[1]}, element,
                                       swizzle);
}

void MatrixType::print(AsmPrinter &printer) const {
  printer << '<' << getShape().row << 'x' << getShape().column << 'x'
          << getElementType();
  if (isShared())
    printer << ", " << Attribute(getSwizzle());
  printer << '>';
}

LogicalResult MatrixType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 Point shape, Type element,
                                 SwizzleAttr swizzle) {
  if (shape.row <= 0 || shape.column <= 0 || !isStorable(element))
    return emitError() << "a matrix is not empty, and holds floats or signless "
                          "integers of 1, 2, 4 or 8 whole bytes";
  if (int64_t most = swizzle ? kMaxSharedBytes : kMaxElements;
      !hasAtMost(shape, most))
    return emitError() << "a matrix is past the limit of " << most
                       << " elements";
  if (swizzle && !shape.isMultipleOf(swizzle.getAtomShape()))
    return emitError() << "a matrix is a whole number of its swizzle's atoms";
  return success();
}

int64_t MatrixType::getBytes() const {
  return getShape().row * getShape().column *
         (getElementType().getIntOrFloatBitWidth() / 8);
}

LogicalResult RingType::verify(function_ref<InFlightDiagnostic()> emitError,
                               int64_t stages, int64_t stageBytes) {
  if (stages <= 0 || stageBytes <= 0 || stageBytes % 128 != 0)
    return emitError() << "a ring has stages, each a multiple of 128 bytes";
  if (stages > kMaxStages || stageBytes > kMaxSharedBytes)
    return emitError() << "a ring is past the limit of " << kMaxStages
                       << " stages, or of 1 GiB in each";
  return success();
}
