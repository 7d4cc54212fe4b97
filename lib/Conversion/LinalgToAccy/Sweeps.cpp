//===- Sweeps.cpp - Loops that insert one element on each trip ------------===//
//
// A *sweep* is a nest of scf.for and scf.if that carries one tensor to one
// tensor.insert. If no trip reads what another wrote, or reads it only to
// combine it with a term, all trips run at once and need no accy.loop.
//
//===----------------------------------------------------------------------===//

#include "Raiser.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;

/// Trips are numbered by an i32.
static constexpr int64_t kMostTrips = INT32_MAX;
static constexpr size_t kMostLevels = 16;

namespace {
struct Sweep {
  /// From the outermost loop to the last before the insert.
  SmallVector<Operation *> levels;
  tensor::InsertOp insert;
  /// If the element is combined with `term`: its read, and that op.
  Operation *read = nullptr, *update = nullptr;
  Value term;

  bool isPart(Operation *op) const {
    return op == insert || op == read || op == update ||
           llvm::is_contained(levels, op);
  }
};
} // namespace

/// Unlike linalg's, these trips have an order, which sums of floats must keep.
static bool mayRegroup(Operation *update) {
  if (!isa<arith::AddFOp, arith::MulFOp>(update))
    return isAssociative(update);
  return bitEnumContainsAll(cast<arith::ArithFastMathInterface>(update)
                                .getFastMathFlagsAttr()
                                .getValue(),
                            arith::FastMathFlags::reassoc);
}

static void findUpdate(Sweep &sweep) {
  sweep.term = sweep.insert.getScalar();
  Operation *update = sweep.term.getDefiningOp();
  if (!update || !update->hasOneUse() || !mayRegroup(update))
    return;
  for (unsigned side : {0, 1})
    if (auto read = update->getOperand(side).getDefiningOp<tensor::ExtractOp>();
        read && read->hasOneUse() &&
        read.getTensor() == sweep.insert.getDest() &&
        llvm::equal(read.getIndices(), sweep.insert.getIndices())) {
      sweep.read = read;
      sweep.update = update;
      sweep.term = update->getOperand(1 - side);
    }
}

static std::optional<Sweep> findSweep(Operation *op) {
  Sweep sweep;
  Value carried;
  int64_t trips = 1;
  while (!(sweep.insert = dyn_cast<tensor::InsertOp>(op))) {
    if (op->getNumResults() != 1 || sweep.levels.size() == kMostLevels)
      return std::nullopt;
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      std::optional<APInt> count = loop.getStaticTripCount();
      if (!count || count->isZero() || count->ugt(kMostTrips / trips) ||
          !loop.getInductionVar().getType().isIndex() ||
          (carried && loop.getInitArgs()[0] != carried))
        return std::nullopt;
      trips *= count->getZExtValue();
      carried = loop.getRegionIterArgs()[0];
    } else if (auto choice = dyn_cast<scf::IfOp>(op);
               !choice || !llvm::hasSingleElement(*choice.elseBlock()) ||
               choice.elseYield().getOperand(0) != carried) {
      return std::nullopt;
    }
    sweep.levels.push_back(op);
    Block &body = op->getRegion(0).front();
    op = body.back().getOperand(0).getDefiningOp();
    if (!op || op->getBlock() != &body)
      return std::nullopt;
  }
  if (sweep.insert.getDest() != carried || sweep.insert.getIndices().empty())
    return std::nullopt;
  findUpdate(sweep);
  // All else is scalar code, on tensors from outside.
  Operation *root = sweep.levels.front();
  auto isOwnTensor = [&](Value value) {
    return isa<TensorType>(value.getType()) &&
           root->isAncestor(value.getParentBlock()->getParentOp());
  };
  WalkResult walk = root->walk([&](Operation *inner) {
    bool isAllowed =
        sweep.isPart(inner) || isOpTriviallyDead(inner) ||
        (isa<scf::YieldOp>(inner) && sweep.isPart(inner->getParentOp())) ||
        (isUpstream(inner) &&
         llvm::none_of(inner->getOperands(), isOwnTensor) &&
         llvm::none_of(inner->getResults(), isOwnTensor));
    return isAllowed ? WalkResult::advance() : WalkResult::interrupt();
  });
  if (walk.wasInterrupted())
    return std::nullopt;
  return sweep;
}

/// Each element gets the term of the last trip that names it.
static FailureOr<Value> replace(Raiser &r, Value whole,
                                ArrayRef<Raised> indices, const Raised &term) {
  SizedBuilder b = r.tensors();
  Type i32 = r.builder.getI32Type();
  Dims loops = r.getAllLoops();
  Sizes shape = r.getSizes(whole);
  Size trips = getProduct(r.extents);
  Value numbers = b.reshape(b.iota(trips, i32, 0), r.extents);
  Value nobody = b.fill(shape, r.builder.getI32IntegerAttr(-1));
  FailureOr<Value> last =
      r.write(nobody, indices, {numbers, loops},
              [&](ValueRange left, ValueRange right) {
                return Values{b.make<MaxOp>(left[0], right[0])};
              });
  if (failed(last))
    return failure();
  Value terms = b.reshape(r.spread(term, loops), trips);
  llvm::SaveAndRestore elements(r.extents, shape);
  FailureOr<Raised> written = r.read(
      terms, Raised{b.convert(*last, r.builder.getI64Type()), r.getAllLoops()});
  if (failed(written))
    return failure();
  return b.make<SelectOp>(
      b.make<CompareOp>(*last, nobody, ComparisonDirection::NE),
      r.spread(*written, r.getAllLoops()), whole);
}

static FailureOr<Value> insertAll(Raiser &r, Sweep &sweep, Value whole) {
  RaisedValues indices = r.getAll(sweep.insert.getIndices());
  Raised term = r.get(sweep.term);
  // A scatter skips what is out of bounds.
  if (r.mask)
    indices[0] = r.select(*r.mask, indices[0], r.getIndex(-1));
  if (sweep.update)
    return r.write(whole, indices, term,
                   [&](ValueRange left, ValueRange right) {
                     return Values{buildElementwise(r.tensors(), sweep.update,
                                                    {left[0], right[0]})};
                   });
  if (std::optional<Dims> cover = r.findCover(whole, indices);
      cover && getProduct(r.getExtents(*cover)) == getProduct(r.extents))
    return r.write(whole, indices, term);
  return replace(r, whole, indices, term);
}

std::optional<Results> raising::raiseSweep(Raiser &r, Operation *op) {
  std::optional<Sweep> sweep = findSweep(op);
  if (!sweep || !r.extents.empty())
    return std::nullopt;
  llvm::SaveAndRestore outerLoops(r.extents);
  llvm::SaveAndRestore outerMask(r.mask);
  for (Operation *level : sweep->levels) {
    if (auto loop = dyn_cast<scf::ForOp>(level)) {
      r.extents.emplace_back(loop.getStaticTripCount()->getZExtValue());
      Raised offset =
          r.combineIndices(AffineExprKind::Mul, r.getLoopIndices().back(),
                           r.get(loop.getStep()));
      r.bind(loop.getInductionVar(),
             r.combineIndices(AffineExprKind::Add, offset,
                              r.get(loop.getLowerBound())));
    } else {
      r.mask = r.narrowMask(r.get(level->getOperand(0)));
    }
    for (Operation &inner : level->getRegion(0).front().without_terminator())
      if (!sweep->isPart(&inner) && failed(r.raiseOp(&inner)))
        return Results();
  }
  FailureOr<Value> result =
      insertAll(r, *sweep, r.get(op->getOperands().back()).tensor);
  if (failed(result))
    return Results();
  return Results(RaisedValues{{*result}});
}
