//===- ThreadSizes.cpp - Indices under the sizes of a call ----------------===//
//
// A kernel walks *dense* numbers, which count covered elements only. `expand`
// turns one into a position at the bounds, on which all views work as ever, and
// `locate` turns a position into an offset in its buffer. Where the two meet
// with no view between, the divisions of the first cancel.
//
//===----------------------------------------------------------------------===//

#include "Accy/Builders/ThreadBuilder.h"
#include "Accy/Builders/TileLoops.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numeric>

using namespace mlir;
using namespace accy;

static std::optional<Size> getOwnSize(Value value) {
  auto op = value.getDefiningOp<SizeOp>();
  return op ? std::optional(op.getValue().getValue()) : std::nullopt;
}

Value ThreadBuilder::getSizeValue(const Size &size, Type type) {
  auto attribute = SizeAttr::get(getContext(), size);
  Value &value = constants[getArrayAttr({attribute, TypeAttr::get(type)})];
  if (!value) {
    auto entry = OpBuilder::atBlockBegin(&kernel.front());
    value = SizeOp::create(entry, kernel.getLoc(), type, attribute);
  }
  return value;
}

Index ThreadBuilder::getSize(const Size &size) {
  if (size.isConstant())
    return size.getConstant();
  int64_t divisor = size.getDivisor();
  return analyze(getSizeValue(size.floorDiv(divisor), getIndexType())) *
         divisor;
}

/// It goes by the ops alone, so that a later pass finds the same.
std::optional<Size> ThreadBuilder::inferLimit(Value value) {
  if (std::optional<Size> size = getOwnSize(value))
    return *size + 1;
  Operation *op = value.getDefiningOp();
  if (isa_and_present<gpu::BlockIdOp>(op))
    return readSize(kernel->getAttr(kBlocksAttrName));
  if (limits.empty())
    return std::nullopt;
  if (scf::ForOp loop = tile::getLoopOfCounter(value))
    return getLimit(analyze(loop.getUpperBound())) - 1;
  if (isa_and_present<arith::RemUIOp>(op))
    return getOwnSize(op->getOperand(1));
  if (!isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op))
    return std::nullopt;
  Size lhs = getLimit(analyze(op->getOperand(0))),
       rhs = getLimit(analyze(op->getOperand(1)));
  if (isa<arith::MinSIOp>(op))
    return rhs.isConstant() ? lhs : rhs;
  if (lhs.isAtMost(rhs) || rhs.isAtMost(lhs))
    return lhs.max(rhs);
  return std::nullopt;
}

Size ThreadBuilder::getLimit(const Index &index) const {
  Size last = index.getConstant();
  for (auto [id, factor] : index.getTerms()) {
    const IndexSpace::Atom &atom = space.getAtom(id);
    Size own = factor > 0 ? atom.range.high : atom.range.low;
    if (auto known = limits.find(id); factor > 0 && known != limits.end())
      own = known->second - 1;
    else if (factor > 0 && atom.kind == IndexSpace::Atom::Quotient)
      own = (getLimit(atom.dividend) - 1).floorDiv(atom.divisor);
    last = last + own * factor;
  }
  return last + 1;
}

bool ThreadBuilder::staysBelow(const Index &index, const Size &size) const {
  Interval range = space.getRange(index);
  return range.high < size.getLeast() ||
         (!limits.empty() && getLimit(index).isAtMost(size));
}

/// The longest aligned runs of an index that lie on one side of the size, and
/// whose number takes no division. A tile's elements then share one comparison.
static int64_t getCommonWidth(IndexSpace &space, const Index &index,
                              const Size &size) {
  int64_t least = std::gcd(index.getStride(), size.getDivisor());
  for (int64_t width = size.getDivisor(); width > least && width % 2 == 0;
       width /= 2)
    if (space.getComplexity(space.floorDiv(index, width)) <=
            space.getComplexity(index) &&
        width % least == 0)
      return width;
  return least;
}

Value ThreadBuilder::isBelow(const Index &index, const Size &size) {
  if (!size.isConstant() && staysBelow(index, size))
    return getBool(true);
  return isLess(index, getSize(size));
}

Index ThreadBuilder::confineBelow(const Index &index, const Size &size) {
  if (size.isConstant())
    return confine(index, std::max<int64_t>(size.getConstant(), 1));
  if (space.getRange(index).low >= 0 && staysBelow(index, size))
    return index;
  int64_t width = getCommonWidth(space, index, size);
  Value vector = materialize(max(space.floorDiv(index, width), 0));
  Size last = size.floorDiv(width) - 1;
  Value most = getSizeValue(last, getIndexType());
  Value confined;
  if (last.getLeast() >= 0) {
    confined = share<arith::MinSIOp>(vector, most);
  } else {
    // It stays under whatever guard shows that the size is not 0.
    Value &own = shared[{"confine", vector, most}];
    if (!isVisible(own))
      own = arith::MinSIOp::create(*this, vector, most);
    confined = own;
  }
  return analyze(confined) * width + space.mod(index, width);
}

Index ThreadBuilder::multiply(const Index &index, const Size &size) {
  Index factor = getSize(size);
  if (factor.isConstant() || index.isConstant())
    return factor.isConstant() ? index * factor.getConstant()
                               : factor * index.getConstant();
  Value lhs = materialize(index);
  Value rhs = materialize(space.floorDiv(factor, factor.getStride()));
  return analyze(share<arith::MulIOp>(lhs, rhs)) * factor.getStride();
}

Indices ThreadBuilder::delinearize(Index number, ArrayRef<Size> sizes) {
  if (llvm::all_of(sizes, std::mem_fn(&Size::isConstant)))
    return space.delinearize(
        number, llvm::map_to_vector(sizes, std::mem_fn(&Size::getConstant)));
  Indices coordinates(sizes.size());
  for (size_t dim = sizes.size(); dim-- > 0;) {
    Size outer = 1;
    for (const Size &size : sizes.take_front(dim))
      outer = outer * size;
    if (outer == 1 || number == Index(0)) {
      coordinates[dim] = confineBelow(number, sizes[dim]);
      break;
    }
    int64_t divisor = std::max<int64_t>(sizes[dim].getDivisor(), 1);
    coordinates[dim] = space.mod(number, divisor);
    number = space.floorDiv(number, divisor);
    if (sizes[dim].isConstant())
      continue;
    Value dividend = materialize(number),
          by = getSizeValue(sizes[dim].floorDiv(divisor), getIndexType());
    coordinates[dim] = coordinates[dim] +
                       analyze(share<arith::RemUIOp>(dividend, by)) * divisor;
    // The prover does not multiply sizes, and so could not bound a quotient.
    Value quotient = share<arith::DivUIOp>(dividend, by);
    number = confineBelow(analyze(quotient), outer);
    dividends[{number, coordinates[dim]}] = {
        analyze(dividend) * divisor + space.mod(coordinates[dim], divisor),
        sizes[dim]};
  }
  return coordinates;
}

static SmallVector<int64_t> getExtents(const Coverage &coverage) {
  return llvm::map_to_vector(coverage.getRuns(),
                             std::mem_fn(&Coverage::Run::extent));
}

Index ThreadBuilder::expand(const Coverage &coverage, const Index &dense) {
  if (coverage.isWhole())
    return dense;
  Index number = confineBelow(dense, coverage.count());
  if (coverage.isPrefix())
    return number;
  auto sizes = llvm::map_to_vector(coverage.getRuns(),
                                   std::mem_fn(&Coverage::Run::size));
  return space.linearize(delinearize(number, sizes), getExtents(coverage));
}

Value ThreadBuilder::isCovered(const Coverage &coverage,
                               const Index &position) {
  Value inside = getBool(true);
  if (coverage.isWhole())
    return inside;
  for (auto [coordinate, run] :
       llvm::zip_equal(space.delinearize(position, getExtents(coverage)),
                       coverage.getRuns()))
    if (!run.isWhole())
      inside = both(inside, isBelow(coordinate, run.size));
  return inside;
}

Coverage ThreadBuilder::getCoverage(Value buffer) const {
  auto argument = dyn_cast<BlockArgument>(buffer);
  auto all = kernel->getAttrOfType<ArrayAttr>(kCoveragesAttrName);
  if (all && argument &&
      argument.getOwner() == &gpu::GPUFuncOp(kernel).front() &&
      argument.getArgNumber() < all.size())
    if (auto own = dyn_cast<CoverageAttr>(all[argument.getArgNumber()]))
      return own.getValue();
  return {};
}

ThreadBuilder::Address
ThreadBuilder::locate(Value buffer, const Index &position, bool clamps) {
  Coverage coverage = getCoverage(buffer);
  Address address{position, getBool(true)};
  if (coverage.isWhole())
    return address;
  Indices coordinates = space.delinearize(position, getExtents(coverage));
  // A window with padding has no coordinates that come for free.
  if (!clamps && coverage.isPrefix() &&
      space.getComplexity(coordinates[0]) > space.getComplexity(position))
    return {position, isBelow(position, coverage.count())};

  // The offset is `outer * count + inner`. The inner runs are those that one
  // number was divided into, and it stands for them.
  Index inner, outer;
  Size count = 1;
  int64_t extent = 1;
  for (auto [coordinate, run] :
       llvm::zip_equal(coordinates, coverage.getRuns())) {
    if (run.isWhole()) {
      inner = space.linearize({inner, coordinate}, {extent, run.extent});
    } else {
      bool isInside = staysBelow(coordinate, run.size);
      if (!isInside && clamps) {
        coordinate = confineBelow(coordinate, run.size.max(1));
        address.isValid = both(address.isValid, isBelow(0, run.size));
      } else if (!isInside) {
        address.isValid = both(address.isValid, isBelow(coordinate, run.size));
      }
      auto known = dividends.find({inner, coordinate});
      if (known != dividends.end() && known->second.second == run.size &&
          staysBelow(known->second.first, count * run.size)) {
        inner = known->second.first;
      } else {
        outer = multiply(outer, std::exchange(count, 1)) + inner;
        inner = coordinate;
        extent = 1;
      }
    }
    count = count * run.size;
    extent *= run.extent;
  }
  address.offset = multiply(outer, count) + inner;
  return address;
}

Values ThreadBuilder::loadCovered(Value buffer, ArrayRef<Index> positions) {
  if (getCoverage(buffer).isWhole())
    return load(buffer, positions);
  Value hasElements = getBool(true);
  auto offsets = llvm::map_to_vector(positions, [&](const Index &position) {
    Address address = locate(buffer, position, /*clamps=*/true);
    hasElements = both(hasElements, address.isValid);
    return address.offset;
  });
  return ifThenElse(
      hasElements, [&] { return load(buffer, offsets); },
      [&] {
        return Values(offsets.size(), getZero(getElementTypeOrSelf(buffer)));
      });
}

void ThreadBuilder::storeCovered(Value buffer, ArrayRef<Index> positions,
                                 ValueRange values, ValueRange conditions) {
  if (getCoverage(buffer).isWhole())
    return store(buffer, positions, values, conditions);
  Indices offsets;
  Values guards;
  for (auto [position, condition] : llvm::zip_equal(positions, conditions)) {
    Address address = locate(buffer, position, /*clamps=*/false);
    offsets.push_back(address.offset);
    guards.push_back(both(condition, address.isValid));
  }
  store(buffer, offsets, values, guards);
}
