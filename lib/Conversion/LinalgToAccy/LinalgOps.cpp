//===- LinalgOps.cpp - Reads the ops of linalg ----------------------------===//

#include "Accy/Conversion/Frontend.h"
#include "Nest.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;

void accy::registerLinalgDialects(DialectRegistry &registry) {
  // torch-mlir may declare a seed by ml_program, whether or not it is used.
  registry.insert<affine::AffineDialect, linalg::LinalgDialect,
                  ml_program::MLProgramDialect>();
  registerTosa(registry);
}

static Dims toDims(ArrayRef<unsigned> loops) { return Dims(loops); }

std::optional<Roles> raising::inferContraction(ArrayRef<AffineMap> maps) {
  auto found = linalg::inferContractionDims(maps);
  if (failed(found))
    return std::nullopt;
  return Roles{toDims(found->batch), toDims(found->m), toDims(found->n),
               toDims(found->k)};
}

static std::optional<Roles> inferConvolution(linalg::LinalgOp op) {
  if (!linalg::isaConvolutionOpInterface(op))
    return std::nullopt;
  auto found = linalg::inferConvolutionDims(op);
  if (failed(found))
    return std::nullopt;
  return Roles{toDims(found->depth), toDims(found->batch),
               toDims(found->outputChannel), toDims(found->inputChannel)};
}

/// The dimensions that a loop indexes become one size.
static FailureOr<Sizes> findExtents(Raiser &r, linalg::LinalgOp op,
                                    ValueRange tensors) {
  SmallVector<std::optional<Size>> found(op.getNumLoops());
  for (auto [tensor, map] :
       llvm::zip_equal(tensors, op.getIndexingMapsArray())) {
    if (map.getNumResults() != getShape(tensor).size())
      return op->emitOpError("needs operands of known rank");
    for (auto [index, size] :
         llvm::zip_equal(map.getResults(), r.getSizes(tensor))) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      if (!loop)
        continue;
      Size known =
          std::exchange(found[loop.getPosition()], size).value_or(size);
      if (failed(r.sizes.tie(r.loc, known, size)))
        return failure();
      if (known != size && known.getTypical() != size.getTypical())
        return op->emitOpError("has operands of sizes ")
               << known.str() << " and " << size.str() << " for one loop";
    }
  }
  if (llvm::is_contained(found, std::nullopt) ||
      op.getNumDpsInits() != op->getNumResults())
    return op->emitOpError("needs a size for each loop, and a result for each "
                           "output");
  return llvm::map_to_vector(found, [](auto &size) { return *size; });
}

/// Gives the operand the loops' own sizes, which a requirement may be all that
/// ties to its own. Its other indices must be in bounds too.
static FailureOr<Value> fitOperand(Raiser &r, Value tensor, AffineMap map,
                                   const Sizes &extents) {
  if (r.sizes.symbols.empty() || llvm::is_contained(extents, Size(0)))
    return tensor;
  llvm::SaveAndRestore inside(r.extents, extents);
  Sizes shape = r.getSizes(tensor);
  for (auto [expr, index, size] : llvm::zip_equal(
           map.getResults(), r.applyMap(map, r.getLoopIndices()), shape)) {
    if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
      size = extents[loop.getPosition()];
    } else if (std::optional<Linear> linear = r.getLinear(index)) {
      Size end = r.getReach(*linear).second + 1;
      if (failed(r.sizes.require(r.loc, size - end,
                                 "a linalg op reads up to " + end.str() +
                                     ", past the size " + size.str())))
        return failure();
    }
  }
  return r.tensors().cut(tensor, shape);
}

static Results raiseStructured(Raiser &r, linalg::LinalgOp op) {
  Values tensors = llvm::map_to_vector(
      op->getOperands(), [&](Value each) { return r.spread(r.get(each), {}); });
  FailureOr<Sizes> extents = findExtents(r, op, tensors);
  if (failed(extents))
    return failure();
  Nest nest{.op = op, .body = op.getBlock(), .extents = *extents};
  for (auto [operand, given, map] : llvm::zip_equal(
           op->getOpOperands(), tensors, op.getIndexingMapsArray())) {
    FailureOr<Value> tensor = fitOperand(r, given, map, *extents);
    if (failed(tensor))
      return failure();
    if (op.isDpsInit(&operand)) {
      nest.outputs.push_back(*tensor);
      nest.outputMaps.push_back(map);
    } else {
      nest.inputs.push_back({*tensor});
      nest.inputMaps.push_back(map);
    }
  }
  if (std::ssize(nest.extents) >= kMaxRank)
    return op->emitOpError("has loops past the limit of ") << kMaxRank - 1;
  for (utils::IteratorType iterator : op.getIteratorTypesArray())
    nest.isParallel.push_back(iterator == utils::IteratorType::parallel);
  op.getBlock()->walk([&](linalg::IndexOp index) {
    if (index->getParentOfType<linalg::LinalgOp>() == op)
      nest.indices.emplace_back(index, index.getDim());
  });
  nest.convolution = inferConvolution(op);
  return raiseNest(r, nest);
}

static Results raiseSoftmax(Raiser &r, linalg::SoftmaxOp op) {
  Value input = r.get(op.getInput()).tensor;
  auto element = dyn_cast<FloatType>(getElementType(input.getType()));
  if (!element || element != getElementType(op.getOutput().getType()))
    return op.emitOpError("needs floats of one type");
  SizedBuilder b = r.tensors();
  Value x =
      b.convert(input, element.isF64() ? element : r.builder.getF32Type());
  Value zero = r.getZeros({}, getElementType(x.getType()));
  int64_t dim = op.getDimension();
  auto spread = [&](Value rows) {
    return b.broadcast(rows, r.getSizes(x),
                       getOtherDimensions(std::ssize(getShape(x)), dim));
  };
  Value least = b.realLike(zero, -std::numeric_limits<double>::infinity());
  x = b.make<ExpOp>(b.make<SubOp>(x, spread(b.reduce<MaxOp>(x, least, dim))));
  x = b.make<DivOp>(x, spread(b.reduce<AddOp>(x, zero, dim)));
  return RaisedValues{{b.convert(x, element)}};
}

namespace {
/// How a packed tensor holds a plain one.
struct Packing {
  /// Its dimensions, with each tile behind the dimension that it cuts.
  Dims order;
  /// The shape of the plain one, in whole tiles.
  Sizes whole;
};
} // namespace

template <typename Op>
static FailureOr<Packing> getPacking(Raiser &r, Op op, Value plain,
                                     Value packed) {
  Packing packing;
  Sizes tiled = r.getSizes(packed);
  int64_t rank = std::ssize(getShape(plain));
  Dims outer = op.getOuterDimsPerm().empty()
                   ? to_vector(llvm::seq(rank))
                   : invertPermutationVector(op.getOuterDimsPerm());
  for (auto [dim, place] : llvm::enumerate(outer)) {
    packing.order.push_back(place);
    packing.whole.push_back(tiled[place]);
    for (auto [tile, cut] : llvm::enumerate(op.getInnerDimsPos()))
      if (std::cmp_equal(cut, dim)) {
        packing.order.push_back(rank + tile);
        packing.whole.back() = packing.whole.back() * tiled[rank + tile];
      }
    Size spare = packing.whole.back() - r.getSizes(plain)[dim];
    if (failed(
            r.sizes.require(r.loc, spare, "a packed tensor has too few tiles")))
      return failure();
    if (spare.getTypical() < 0)
      return op.emitOpError("has too few tiles for a ") << plain.getType();
  }
  return packing;
}

static Results raisePack(Raiser &r, linalg::PackOp op) {
  Value plain = r.get(op->getOperand(0)).tensor,
        packed = r.get(op->getOperand(1)).tensor;
  FailureOr<Packing> packing = getPacking(r, op, plain, packed);
  if (failed(packing))
    return failure();
  SizedBuilder b = r.tensors();
  size_t rank = packing->whole.size();
  Value padding = op.getPaddingValue()
                      ? r.spread(r.get(op.getPaddingValue()), {})
                      : r.getZeros({}, getElementType(plain.getType()));
  Value tiles =
      b.reshape(b.pad(plain, padding, Sizes(rank), packing->whole, Dims(rank)),
                applyPermutation(r.getSizes(packed), packing->order));
  return RaisedValues{
      {b.transpose(tiles, invertPermutationVector(packing->order))}};
}

static Results raiseUnpack(Raiser &r, linalg::UnPackOp op) {
  Value packed = r.get(op->getOperand(0)).tensor,
        plain = r.get(op->getOperand(1)).tensor;
  FailureOr<Packing> packing = getPacking(r, op, plain, packed);
  if (failed(packing))
    return failure();
  SizedBuilder b = r.tensors();
  size_t rank = packing->whole.size();
  return RaisedValues{
      {b.slice(b.reshape(b.transpose(packed, packing->order), packing->whole),
               Sizes(rank), r.getSizes(plain), Dims(rank, 1))}};
}

Results raising::raiseLinalgOp(Raiser &r, Operation *op) {
  // Its nest has bound it.
  if (isa<linalg::IndexOp>(op))
    return r.getAll(op->getResults());
  if (failed(checkOutermost(r, op)))
    return failure();
  return TypeSwitch<Operation *, Results>(op)
      .Case([&](linalg::LinalgOp nest) { return raiseStructured(r, nest); })
      .Case([&](linalg::SoftmaxOp softmax) { return raiseSoftmax(r, softmax); })
      .Case([&](linalg::PackOp pack) { return raisePack(r, pack); })
      .Case([&](linalg::UnPackOp unpack) { return raiseUnpack(r, unpack); })
      .Default(refuse);
}
