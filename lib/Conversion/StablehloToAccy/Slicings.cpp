//===- Slicings.cpp - The gathers and scatters that are slices ------------===//

#include "Slicings.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

/// How far back the arithmetic of indices is followed.
static constexpr int kMostDepth = 8;
/// So that no product of two overflows.
static constexpr unsigned kMostStepBits = 24;

namespace {
/// The elements `start + step * i`, where i is the coordinate `along`.
struct Progression {
  Size start;
  int64_t step = 0, along = 0;
};
using Found = std::optional<Progression>;

/// What a gather and a scatter have in common. The *part* is the gather's
/// result, or the scatter's updates.
struct Indexing {
  Value whole, indices, part;
  ArrayRef<int64_t> windowDims, droppedDims, startDims;
  int64_t vectorDim;
};

struct Slicing {
  Sizes starts, shape;
  Integers strides;
  /// The slice's dimensions in the part's order, after those that it drops.
  Integers order;
};
} // namespace

static Found findProgression(SizeTracker &sizes, Value tensor, int depth = 0) {
  if (std::optional<Size> scalar = sizes.evaluateScalar(tensor))
    return Progression{*scalar};
  Operation *op = tensor.getDefiningOp();
  Type type = getElementTypeOrSelf(tensor);
  if (!op || depth > kMostDepth ||
      !(type.isSignlessInteger(32) || type.isSignlessInteger(64)))
    return std::nullopt;
  if (auto iota = dyn_cast<IotaOp>(op))
    return Progression{0, 1, iota.getIotaDimension()};
  if (!isa<AddOp, MulOp, BroadcastInDimOp, ReverseOp>(op))
    return std::nullopt;
  Found first = findProgression(sizes, op->getOperand(0), depth + 1),
        last = op->getNumOperands() == 1
                   ? first
                   : findProgression(sizes, op->getOperand(1), depth + 1);
  if (!first || !last)
    return std::nullopt;
  if (first->step == 0)
    std::swap(first, last);
  Progression own = *first;
  if (op->getNumOperands() == 1 ? own.step == 0 : last->step != 0)
    return own.step == 0 ? first : std::nullopt;
  return TypeSwitch<Operation *, Found>(op)
      .Case([&](AddOp) {
        return Progression{own.start + last->start, own.step, own.along};
      })
      .Case([&](MulOp) -> Found {
        int64_t factor = last->start.getConstant();
        if (!last->start.isConstant() || !llvm::isInt<kMostStepBits>(factor) ||
            !llvm::isInt<kMostStepBits>(own.step))
          return std::nullopt;
        return Progression{own.start * factor, own.step * factor, own.along};
      })
      .Case([&](BroadcastInDimOp broadcast) -> Found {
        int64_t to = broadcast.getBroadcastDimensions()[own.along];
        if (sizes.get(broadcast.getOperand())[own.along] !=
            sizes.get(tensor)[to])
          return std::nullopt;
        return Progression{own.start, own.step, to};
      })
      .Case([&](ReverseOp reverse) -> Found {
        if (!llvm::is_contained(reverse.getDimensions(), own.along))
          return own;
        return Progression{own.start +
                               (sizes.get(tensor)[own.along] - 1) * own.step,
                           -own.step, own.along};
      });
}

/// One for each component of the index vectors.
static SmallVector<Found, 0> findComponents(SizeTracker &sizes,
                                            const Indexing &indexing) {
  size_t count = indexing.startDims.size();
  SmallVector<Found, 0> components(count);
  if (KnownElements known = sizes.evaluate(indexing.indices);
      known.size() == count) {
    for (auto [component, element] : llvm::zip_equal(components, known))
      component = element ? Found(Progression{*element}) : std::nullopt;
    return components;
  }
  Values tensors{indexing.indices};
  if (auto joined = indexing.indices.getDefiningOp<ConcatenateOp>();
      joined && joined.getDimension() == indexing.vectorDim &&
      llvm::none_of(joined.getInputs(), [&](Value part) {
        return sizes.get(part)[indexing.vectorDim] != 1;
      }))
    tensors = joined.getInputs();
  if (tensors.size() == count)
    for (auto [component, tensor] : llvm::zip_equal(components, tensors))
      component = findProgression(sizes, tensor);
  return components;
}

/// Nothing unless each element is taken once, and all are known to be inside.
static std::optional<Slicing> findSlicing(SizeTracker &sizes,
                                          const Indexing &indexing) {
  Sizes whole = sizes.get(indexing.whole), part = sizes.get(indexing.part);
  auto rank = std::ssize(whole);
  // For each dimension of the part, that of the whole which it runs along.
  Integers sources(part.size(), -1);
  for (auto [own, dim] : llvm::zip_equal(
           indexing.windowDims, getOtherDimensions(rank, indexing.droppedDims)))
    sources[own] = dim;
  Integers batchDims =
      getOtherDimensions(std::ssize(part), indexing.windowDims);
  Slicing slicing{Sizes(rank), Sizes(rank, 1), Integers(rank, 1), {}};
  for (auto [dim, component] :
       llvm::zip_equal(indexing.startDims, findComponents(sizes, indexing))) {
    if (!component || component->step < 0)
      return std::nullopt;
    slicing.starts[dim] = component->start;
    int64_t along = component->along;
    if (component->step == 0 || along == indexing.vectorDim)
      continue;
    int64_t &source = sources[batchDims[along - (along > indexing.vectorDim)]];
    if (source >= 0 || !llvm::is_contained(indexing.droppedDims, dim))
      return std::nullopt;
    source = dim;
    slicing.strides[dim] = component->step;
  }
  for (int64_t dim : indexing.droppedDims)
    if (!llvm::is_contained(sources, dim))
      slicing.order.push_back(dim);
  for (auto [source, size] : llvm::zip_equal(sources, part)) {
    if (source < 0 && size != 1)
      return std::nullopt;
    if (source >= 0) {
      slicing.order.push_back(source);
      slicing.shape[source] = size;
    }
  }
  for (auto [start, size, stride, room] :
       llvm::zip_equal(slicing.starts, slicing.shape, slicing.strides, whole))
    if (!Size(0).isAtMost(start) || !start.isAtMost(room) ||
        !(start + (size - 1) * stride + 1).isAtMost(room) ||
        !llvm::isInt<32>(room.getBound()) || size == 0)
      return std::nullopt;
  return slicing;
}

static Value raise(const SizedBuilder &b, SizeTracker &sizes, GatherOp op) {
  std::optional<Slicing> slicing;
  if (op.getOperandBatchingDims().empty())
    slicing =
        findSlicing(sizes, {op.getOperand(), op.getStartIndices(), op,
                            op.getOffsetDims(), op.getCollapsedSliceDims(),
                            op.getStartIndexMap(), op.getIndexVectorDim()});
  // A window may be empty along a dimension that it drops.
  if (!slicing || llvm::any_of(op.getCollapsedSliceDims(), [&](int64_t dim) {
        return op.getSliceSizes()[dim] == 0;
      }))
    return nullptr;
  Value slice = b.slice(op.getOperand(), slicing->starts, slicing->shape,
                        slicing->strides);
  return b.reshape(b.transpose(slice, slicing->order), sizes.get(op));
}

static Value raise(const SizedBuilder &b, SizeTracker &sizes, ScatterOp op) {
  if (op.getNumResults() != 1 || !op.getInputBatchingDims().empty())
    return nullptr;
  Value input = op.getInputs()[0], updates = op.getUpdates()[0];
  std::optional<Slicing> slicing = findSlicing(
      sizes, {input, op.getScatterIndices(), updates, op.getUpdateWindowDims(),
              op.getInsertedWindowDims(), op.getScatterDimsToOperandDims(),
              op.getIndexVectorDim()});
  if (!slicing)
    return nullptr;
  auto &[starts, shape, strides, order] = *slicing;
  Sizes whole = sizes.get(input);
  // JAX converts what was weakly typed.
  if (auto copy = input.getDefiningOp<ConvertOp>();
      copy && copy.getOperand().getType() == input.getType())
    input = copy.getOperand();
  auto spread = input.getDefiningOp<BroadcastInDimOp>();
  bool isUniform = spread && spread.getOperand().getType().getRank() == 0;
  // A scatter of any other window is as fast, and may be done in place.
  bool hasDynamicWindow =
      llvm::any_of(llvm::seq(whole.size()), [&](size_t dim) {
        return !shape[dim].isConstant() && shape[dim] != whole[dim];
      });
  if (!isUniform &&
      (!hasDynamicWindow || llvm::count(strides, 1) != std::ssize(strides)))
    return nullptr;

  updates = b.transpose(b.reshape(updates, applyPermutation(shape, order)),
                        invertPermutationVector(order));
  Value old = isUniform ? b.broadcast(spread.getOperand(), shape)
                        : b.slice(input, starts, shape, strides);
  Value window = sizes.claim(b.combine(op.getBody(), old, updates)[0], shape);
  if (isUniform)
    return b.pad(
        window, spread.getOperand(), starts, whole,
        llvm::map_to_vector(strides, [](int64_t each) { return each - 1; }));
  return b.make<DynamicUpdateSliceOp>(
      input, window, llvm::map_to_vector(starts, [&](const Size &start) {
        return b.size(start, IntegerType::get(op.getContext(), 32));
      }));
}

Imported stablehlo::raiseSlicing(const SourceOp &source, Imported imported) {
  if (failed(imported) || source.sizes.symbols.empty())
    return imported;
  Operation *op = imported->front().getDefiningOp();
  Value raised = TypeSwitch<Operation *, Value>(op)
                     .Case<GatherOp, ScatterOp>([&](auto typed) {
                       return raise(source.sized(), source.sizes, typed);
                     })
                     .Default(nullptr);
  if (!raised)
    return imported;
  op->erase();
  return Values{raised};
}
