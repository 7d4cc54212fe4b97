//===- Accesses.cpp - Reads become views and gathers, and writes scatters -===//

#include "Space.h"

#include "mlir/IR/AffineMap.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using namespace accy::raising;

namespace {
/// A tensor, some of whose dimensions already run along loops.
struct View {
  static constexpr int64_t kNoLoop = -1;

  Value tensor;
  Dims loops;
};
using LinearIndices = SmallVector<std::optional<Linear>>;
} // namespace

/// The indices that views can follow: in bounds, and each of its own loops. All
/// terms but the first become the taps of windows, whose number is static.
static LinearIndices findLinear(Space &space, ArrayRef<Size> shape,
                                ArrayRef<Raised> indices) {
  LinearIndices found;
  llvm::SmallBitVector taken(space.extents.size());
  for (auto [index, size] : llvm::zip_equal(indices, shape)) {
    std::optional<Linear> &linear = found.emplace_back(
        space.isBelow(index, size) ? space.getLinear(index) : std::nullopt);
    if (!linear)
      continue;
    auto taps = std::ranges::partition(linear->terms, [&](Linear::Term term) {
      return !space.extents[term.loop].isConstant();
    });
    if (taps.size() + 1 < linear->terms.size() ||
        llvm::any_of(linear->terms,
                     [&](Linear::Term term) { return taken[term.loop]; }))
      linear.reset();
    else
      for (Linear::Term term : linear->terms)
        taken.set(term.loop);
  }
  return found;
}

static int64_t getCommonFactor(ArrayRef<Linear::Term> terms) {
  int64_t common = 0;
  for (Linear::Term term : terms)
    common = std::gcd(common, term.factor);
  return std::max<int64_t>(common, 1);
}

/// Cuts each dimension to what its index reaches, and splits a sum into loops
/// by windows.
static View follow(Space &space, Value tensor, LinearIndices indices) {
  SizedBuilder b = space.tensors();
  Sizes shape = space.getSizes(tensor), starts(shape.size()), counts = shape;
  Dims strides(shape.size(), 1), reversed;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    if (!index)
      continue;
    auto [least, most] = space.getReach(*index);
    strides[dim] = getCommonFactor(index->terms);
    starts[dim] = least;
    counts[dim] = (most - least).floorDiv(strides[dim]) + 1;
    for (auto &[loop, factor] : index->terms) {
      if (factor < 0)
        reversed.push_back(loop);
      factor = std::abs(factor) / strides[dim];
    }
  }
  View view{counts == shape ? tensor : b.slice(tensor, starts, counts, strides),
            Dims(shape.size(), View::kNoLoop)};
  for (auto [dim, index] : llvm::enumerate(indices)) {
    if (!index || index->terms.empty())
      continue;
    while (index->terms.size() > 1) {
      Linear::Term tap = index->terms.pop_back_val();
      int64_t stride = getCommonFactor(index->terms);
      int64_t taps = space.extents[tap.loop].getConstant();
      Sizes sizes = space.getSizes(view.tensor);
      sizes.push_back(taps);
      sizes[dim] =
          (sizes[dim] - 1 - (taps - 1) * tap.factor).floorDiv(stride) + 1;
      // With its type given, a window that is past a limit is a diagnostic.
      view.tensor =
          b.make<WindowOp>(getTensorType(tensor).clone(getTypicals(sizes)),
                           view.tensor, Dims{static_cast<int64_t>(dim)},
                           Dims{taps}, Dims{stride}, Dims{tap.factor});
      space.sizes.annotate(view.tensor, sizes);
      view.loops.push_back(tap.loop);
      for (Linear::Term &term : index->terms)
        term.factor /= stride;
    }
    view.loops[dim] = index->terms.front().loop;
  }
  for (int64_t &loop : reversed)
    loop = llvm::find(view.loops, loop) - view.loops.begin();
  if (!reversed.empty())
    view.tensor = b.make<ReverseOp>(view.tensor, reversed);
  return view;
}

/// The index vectors, along a last dimension.
Value Space::stackIndices(ArrayRef<Raised> indices, ArrayRef<int64_t> loops) {
  bool isNarrow = llvm::all_of(indices, [](const Raised &index) {
    return index.expr && index.range->smin().isSignedIntN(32) &&
           index.range->smax().isSignedIntN(32);
  });
  Type element = builder.getIntegerType(isNarrow ? 32 : 64);
  Sizes shape = getExtents(loops);
  shape.push_back(1);
  SizedBuilder b = tensors();
  Values parts = llvm::map_to_vector(indices, [&](const Raised &index) {
    return b.reshape(spread(materialize(index, element), loops), shape);
  });
  return parts.size() == 1 ? parts[0]
                           : b.make<ConcatenateOp>(parts, loops.size());
}

/// The position in the flat tensor, where the divisions of a reshape cancel.
static std::optional<Raised> flatten(Space &space, ArrayRef<int64_t> shape,
                                     ArrayRef<Raised> indices) {
  AffineExpr position = space.builder.getAffineConstantExpr(0);
  for (auto [index, size] : llvm::zip_equal(indices, shape)) {
    if (!index.expr || !index.isBelow(size))
      return std::nullopt;
    position = position * size + index.expr;
  }
  std::optional<Raised> flat = space.makeAffine(
      simplifyAffineExpr(position, space.extents.size(), 0), 64);
  if (!flat || !flat->isBelow(llvm::product_of(shape)) ||
      !space.getLinear(*flat))
    return std::nullopt;
  return flat;
}

FailureOr<Raised> Space::read(Value tensor, ArrayRef<Raised> indices) {
  SizedBuilder b = tensors();
  RankedTensorType type = getTensorType(tensor);
  Sizes shape = getSizes(tensor);
  if (llvm::is_contained(shape, Size(0)))
    return Raised{getZeros({}, type.getElementType())};
  if (Attribute element = getSplatElement(tensor))
    return Raised{b.splat(type.clone(ArrayRef<int64_t>()), element)};
  // A product then knows which loops each side lacks.
  if (auto broadcast = tensor.getDefiningOp<BroadcastInDimOp>()) {
    RaisedValues own;
    for (auto [dim, size] : llvm::zip_equal(broadcast.getBroadcastDimensions(),
                                            getSizes(broadcast.getOperand())))
      own.push_back(size == shape[dim] ? indices[dim] : getIndex(0));
    return read(broadcast.getOperand(), own);
  }
  if (failed(checkSize(uniteLoops(indices), type.getRank() > 0 ? 2 : 1)))
    return failure();

  LinearIndices linear = findLinear(*this, shape, indices);
  RaisedValues computed;
  Dims computedDims;
  for (auto [dim, index] : llvm::enumerate(linear))
    if (!index) {
      computed.push_back(indices[dim]);
      computedDims.push_back(dim);
    }
  if (!computed.empty() && shape.size() > 1 && areConstant(shape))
    if (std::optional<Raised> flat = flatten(*this, type.getShape(), indices))
      return read(b.reshape(tensor, getProduct(shape)), *flat);

  auto [view, viewLoops] = follow(*this, tensor, linear);
  Dims outer = uniteLoops(computed), loops = outer;
  Sizes window = getSizes(view);
  Dims offsets, collapsed, batching, indicesBatching;
  for (auto [dim, loop] : llvm::enumerate(viewLoops)) {
    if (loop == View::kNoLoop) {
      collapsed.push_back(dim);
      window[dim] = 1;
    } else if (const int64_t *shared = llvm::find(outer, loop);
               shared != outer.end()) {
      batching.push_back(dim);
      indicesBatching.push_back(shared - outer.begin());
      window[dim] = 1;
    } else {
      offsets.push_back(loops.size());
      loops.push_back(loop);
    }
  }
  if (!outer.empty()) {
    if (failed(checkSize(outer, std::ssize(computed))))
      return failure();
    Value picked = b.make<GatherOp>(
        getTensorType(view).clone(getTypicals(getExtents(loops))), view,
        stackIndices(computed, outer), offsets, collapsed, batching,
        indicesBatching, computedDims, outer.size(), getTypicals(window));
    return Raised{sizes.annotate(picked, getExtents(loops)), loops};
  }
  if (!computed.empty()) {
    Values starts(window.size(), getZeros({}, builder.getI64Type()));
    for (auto [dim, index] : llvm::zip_equal(computedDims, computed))
      starts[dim] = spread(index, {});
    view = b.dynamicSlice(view, starts, window);
  }
  return Raised{b.reshape(view, getExtents(loops)), loops};
}

std::optional<Dims> Space::findCover(Value tensor, ArrayRef<Raised> indices) {
  Dims loops;
  for (auto [index, size] : llvm::zip_equal(indices, getSizes(tensor))) {
    auto loop = dyn_cast_if_present<AffineDimExpr>(index.expr);
    if (loop && extents[loop.getPosition()] == size &&
        !llvm::is_contained(loops, loop.getPosition()))
      loops.push_back(loop.getPosition());
    else if (size != 1 || index.getConstant() != 0)
      return std::nullopt;
  }
  return loops;
}

FailureOr<Value> Space::write(Value tensor, ArrayRef<Raised> indices,
                              const Raised &scalar, Combiner combiner) {
  SizedBuilder b = tensors();
  RankedTensorType type = getTensorType(tensor);
  if (llvm::is_contained(getSizes(tensor), Size(0)))
    return tensor;
  Raised own = materialize(scalar);
  if (std::optional<Dims> cover = findCover(tensor, indices);
      cover && !combiner) {
    // Any other loop has one trip.
    llvm::erase_if(own.loops, [&](int64_t loop) {
      return !llvm::is_contained(*cover, loop);
    });
    own.tensor = b.reshape(own.tensor, getExtents(own.loops));
    return b.reshape(spread(own, *cover), getSizes(tensor));
  }
  Dims loops = getAllLoops();
  if (loops.empty() && !combiner) {
    Values starts = llvm::map_to_vector(
        indices, [&](const Raised &index) { return spread(index, {}); });
    return b.make<DynamicUpdateSliceOp>(
        tensor, b.reshape(own.tensor, Sizes(type.getRank(), 1)), starts);
  }
  if (failed(checkSize(loops, type.getRank())))
    return failure();
  Dims all = to_vector(llvm::seq(type.getRank()));
  Value targets = stackIndices(indices, loops);
  auto scatter =
      ScatterOp::create(builder, loc, tensor, targets, spread(own, loops),
                        Dims(), all, Dims(), Dims(), all, loops.size(), false);
  auto replace = [](ValueRange, ValueRange right) { return Values(right); };
  fillCombiner(scatter.getBody(), type, combiner ? combiner : replace);
  return scatter.getResult(0);
}
