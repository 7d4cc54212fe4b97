//===- WindowOps.cpp - Imports the ops on sliding windows -----------------===//

#include "SourceOp.h"

#include "mlir/IR/Verifier.h"

#include <map>

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

namespace {
/// Gathers the lists of a window of `rank` dimensions, under Accy's names.
class Window {
public:
  Window(const SourceOp &source, size_t rank) : source(source), rank(rank) {}

  /// Reads a list whose default is all ones.
  bool read(StringRef name, StringRef renamed = "") {
    FailureOr<Integers> list = source.getIntegers(name, Integers(rank, 1));
    if (failed(list))
      return false;
    if (list->size() != rank) {
      source.error() << "needs " << rank << " entries in '" << name << "', not "
                     << list->size();
      return false;
    }
    lists[renamed.empty() ? name : renamed] = toSizes(*list);
    return true;
  }

  /// From the tensor, if there is one, and else from the attribute.
  bool readPadding(Value tensor = nullptr) {
    FailureOr<Sizes> edges;
    if (tensor)
      edges = source.evaluate(tensor, 2 * rank, "padding");
    else if (auto list = source.getIntegers("padding", Integers(2 * rank, 0));
             succeeded(list))
      edges = toSizes(*list);
    if (failed(edges))
      return false;
    if (edges->size() != 2 * rank) {
      source.error() << "needs " << rank << " pairs in 'padding'";
      return false;
    }
    lists["padding_low"] = lists["padding_high"] = Sizes(rank);
    for (auto [i, edge] : llvm::enumerate(*edges))
      lists[i % 2 == 0 ? "padding_low" : "padding_high"][i / 2] = edge;
    return true;
  }

  const Size &get(StringRef name, size_t dim) const {
    return lists.at(name)[dim];
  }

  /// An op's padding is static, so a pad does the rest, with the holes that
  /// `dilations` names. `dims` has the tensors' dimension for each of the
  /// window.
  LogicalResult padAhead(MutableArrayRef<Value> tensors, ValueRange fillers,
                         ArrayRef<int64_t> dims, StringRef dilations);

  NamedAttrList getAttributes() const {
    NamedAttrList attributes;
    for (const auto &[name, sizes] : lists) {
      Integers list = getTypicals(sizes);
      if (llvm::count(list, name.starts_with("padding") ? 0 : 1) ==
          std::ssize(list))
        list.clear();
      attributes.set(name, source.builder.getDenseI64ArrayAttr(list));
    }
    return attributes;
  }

  bool hasStaticPadding() const {
    return areConstant(lists.at("padding_low")) &&
           areConstant(lists.at("padding_high"));
  }

  std::map<StringRef, Sizes> lists;

private:
  const SourceOp &source;
  size_t rank;
};

struct CumulativeWindow {
  int64_t dimension = 0;
  bool reverse = false;
};
} // namespace

LogicalResult Window::padAhead(MutableArrayRef<Value> tensors,
                               ValueRange fillers, ArrayRef<int64_t> dims,
                               StringRef dilations) {
  Location loc = source.op->getLoc();
  Sizes own = source.sizes.get(tensors[0]), shape = own, low(own.size());
  Integers interior(own.size());
  for (auto [dim, before, after, dilation] :
       llvm::zip_equal(dims, lists["padding_low"], lists["padding_high"],
                       lists[dilations])) {
    if (before.isConstant() && after.isConstant())
      continue;
    if (dim < 0 || dim >= std::ssize(own) || dilation.getConstant() < 1 ||
        dilation.getConstant() > kMaxElements)
      return source.error() << "has a window that does not suit its operand";
    interior[dim] = std::exchange(dilation, 1).getConstant() - 1;
    low[dim] = std::exchange(before, 0);
    shape[dim] = low[dim] + own[dim] + (own[dim] - 1).max(0) * interior[dim] +
                 std::exchange(after, 0);
    if (failed(source.sizes.require(
            loc, shape[dim], "padding leaves the size " + shape[dim].str())))
      return failure();
    if (shape[dim].getTypical() < 0)
      return source.error() << "has a padding that leaves a negative size";
  }
  for (auto [tensor, filler] : llvm::zip_equal(tensors, fillers)) {
    if (source.sizes.get(tensor).size() != own.size())
      return source.error() << "needs inputs of one shape";
    tensor = source.sized().pad(tensor, filler, low, shape, interior);
    if (failed(checkTensorType(loc, tensor.getType())) ||
        failed(verify(tensor.getDefiningOp())))
      return failure();
  }
  return success();
}

static LogicalResult reverseKernel(SourceOp &source, ConvolutionOp op) {
  Attribute reversal = source.getAttribute("window_reversal");
  if (!reversal)
    return success();
  ArrayRef<int64_t> taps = op.getRhsDimensions().drop_front(2);
  std::optional<SmallVector<bool>> flags = hlo::readBooleans(reversal);
  if (!flags || flags->size() != taps.size())
    return source.error() << "needs " << taps.size()
                          << " booleans in 'window_reversal'";
  Integers dims;
  for (auto [dim, isReversed] : llvm::zip_equal(taps, *flags))
    if (isReversed)
      dims.push_back(dim);
  OpBuilder::InsertionGuard guard(source.builder);
  source.builder.setInsertionPoint(op);
  if (!dims.empty())
    op.getRhsMutable().set(source.tensors().make<ReverseOp>(op.getRhs(), dims));
  return success();
}

template <bool TakesPadding>
static Imported importConvolution(SourceOp &source) {
  auto dims = source.get<hlo::ConvAttr>("dimension_numbers");
  if (failed(dims) || failed(source.expectOperands(2 + TakesPadding)))
    return failure();
  Window window(source, dims->getInputSpatialDimensions().size());
  FailureOr<Precision> precision = source.getPrecision();
  if (failed(precision) || !window.read("window_strides") ||
      !window.read("lhs_dilation", "lhs_dilations") ||
      !window.read("rhs_dilation", "rhs_dilations") ||
      !window.readPadding(TakesPadding ? source.operands.pop_back_val()
                                       : nullptr))
    return failure();
  Builder &builder = source.builder;
  if (!window.hasStaticPadding()) {
    Value &input = source.operands[0];
    Value zero = source.sized().fill(
        {}, builder.getZeroAttr(getTensorType(input).getElementType()));
    if (failed(window.padAhead(input, zero, dims->getInputSpatialDimensions(),
                               "lhs_dilations")))
      return failure();
  }
  NamedAttrList attributes = window.getAttributes();
  attributes.set("precision", builder.getAttr<PrecisionAttr>(*precision));
  for (StringRef name : {"feature_group_count", "batch_group_count"}) {
    FailureOr<int64_t> count = source.getInteger(name);
    if (failed(count))
      return failure();
    attributes.set(name, builder.getI64IntegerAttr(*count));
  }
  auto setLayout = [&](StringRef name, Integers list, ArrayRef<int64_t> rest) {
    llvm::append_range(list, rest);
    attributes.set(name, builder.getDenseI64ArrayAttr(list));
  };
  setLayout("lhs_dimensions",
            {dims->getInputBatchDimension(), dims->getInputFeatureDimension()},
            dims->getInputSpatialDimensions());
  setLayout("rhs_dimensions",
            {dims->getKernelOutputFeatureDimension(),
             dims->getKernelInputFeatureDimension()},
            dims->getKernelSpatialDimensions());
  setLayout(
      "result_dimensions",
      {dims->getOutputBatchDimension(), dims->getOutputFeatureDimension()},
      dims->getOutputSpatialDimensions());
  Imported results = source.create(ConvolutionOp::getOperationName(),
                                   source.operands, attributes);
  if (failed(results) ||
      failed(reverseKernel(source,
                           results->front().getDefiningOp<ConvolutionOp>())))
    return failure();
  return results;
}

/// Matches a window that spans one dimension, and is padded to end (or, in
/// reverse, to start) at each element.
static std::optional<CumulativeWindow> matchCumulative(const Window &window,
                                                       ArrayRef<Size> shape) {
  std::optional<CumulativeWindow> match;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    for (StringRef name :
         {"window_strides", "base_dilations", "window_dilations"})
      if (window.get(name, dim) != 1)
        return std::nullopt;
    const Size &width = window.get("window_dimensions", dim),
               &low = window.get("padding_low", dim),
               &high = window.get("padding_high", dim);
    if (width == 1 && low == 0 && high == 0)
      continue;
    if (match || width.getBound() < 1 || !size.isAtMost(width) ||
        (low != 0 && high != 0) || low + high != width - 1)
      return std::nullopt;
    match = {static_cast<int64_t>(dim), high != 0};
  }
  if (const Size *unit = llvm::find(shape, Size(1));
      !match && unit != shape.end())
    return CumulativeWindow{unit - shape.begin()};
  return match;
}

/// Whether it matters how often `init` enters: it also fills the padding.
static bool accumulates(Region &combiner, Value init) {
  Operation *op = getSingleCombinerOp(combiner);
  if (!op || !isa<AddOp, MulOp, XorOp>(op))
    return false;
  Attribute element = getSplatElement(init);
  int identity = isa<MulOp>(op) ? 1 : 0;
  if (auto real = dyn_cast_if_present<FloatAttr>(element))
    return real.getValueAsDouble() != identity;
  auto integer = dyn_cast_if_present<IntegerAttr>(element);
  return !integer || integer.getValue() != identity;
}

static Imported createScan(SourceOp &source, CumulativeWindow window,
                           OwnedRegion combiner) {
  size_t count = source.op->getNumResults();
  ValueRange inputs = ArrayRef(source.operands).take_front(count);
  ValueRange inits = ArrayRef(source.operands).take_back(count);
  if (llvm::any_of(inits, [](Value v) { return getTensorType(v).getRank(); }))
    return source.error() << "needs initial values of rank 0";

  NamedAttrList attributes;
  attributes.set("dimension",
                 source.builder.getI64IntegerAttr(window.dimension));
  if (window.reverse)
    attributes.set("reverse", source.builder.getUnitAttr());
  Imported results =
      source.create(ScanOp::getOperationName(), inputs, attributes, combiner);
  if (failed(results))
    return failure();
  auto scan = results->front().getDefiningOp<ScanOp>();

  // A scan has no initial value, so each element meets it first. Even an
  // identity shows: a sum from +0 never gives -0.
  OpBuilder::InsertionGuard guard(source.builder);
  source.builder.setInsertionPoint(scan);
  scan->setOperands(source.tensors().combine(scan.getBody(), inits, inputs));
  // A window combines in index order, and a scan in its own direction.
  if (window.reverse)
    permuteArguments(scan.getBody().front(),
                     llvm::map_to_vector(llvm::seq(2 * count), [&](size_t i) {
                       return static_cast<unsigned>((i + count) % (2 * count));
                     }));
  return results;
}

/// A window of a dynamic size that has one place is a reduction.
static Imported createReduction(SourceOp &source, const Window &window,
                                OwnedRegion combiner) {
  Sizes shape = source.getSizes(0), kept;
  Integers dims;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    const Size &width = window.get("window_dimensions", dim);
    if (window.get("padding_low", dim) != 0 ||
        window.get("padding_high", dim) != 0 ||
        window.get("base_dilations", dim) != 1 ||
        (width == 1
             ? window.get("window_strides", dim) != 1
             : width != size || window.get("window_dilations", dim) != 1))
      return source.error()
             << "is supported with a window of a dynamic size "
                "only if that is cumulative, or spans its dimension";
    if (width == 1) {
      kept.push_back(size);
    } else {
      dims.push_back(dim);
      size = 1;
    }
  }
  auto types = llvm::map_to_vector(source.op->getResults(), [&](Value result) {
    return Type(getTensorType(result).clone(getTypicals(kept)));
  });
  Imported results = source.createAs(
      types, ReduceOp::getOperationName(), source.operands,
      NamedAttribute("dimensions", source.builder.getDenseI64ArrayAttr(dims)),
      combiner);
  if (succeeded(results))
    for (Value &result : *results)
      result = source.sized().reshape(result, shape);
  return results;
}

static Imported createReduceWindow(SourceOp &source, Window &window,
                                   OwnedRegion combiner) {
  Sizes shape = source.getSizes(0);
  if (std::optional<CumulativeWindow> match = matchCumulative(window, shape);
      match && !accumulates(*combiner, source.operands.back()))
    return createScan(source, *match, std::move(combiner));
  if (!areConstant(window.lists["window_dimensions"]))
    return createReduction(source, window, std::move(combiner));
  size_t count = source.op->getNumResults();
  if (!window.hasStaticPadding() &&
      failed(window.padAhead(MutableArrayRef(source.operands).take_front(count),
                             ArrayRef(source.operands).take_back(count),
                             to_vector(llvm::seq<int64_t>(shape.size())),
                             "base_dilations")))
    return failure();
  return source.create(ReduceWindowOp::getOperationName(), source.operands,
                       window.getAttributes(), combiner);
}

static Imported importReduceWindow(SourceOp &source) {
  OwnedRegion combiner = importCombiner(source, 0);
  if (!combiner)
    return failure();
  Window window(source, source.getSizes(0).size());
  if (!window.read("window_dimensions") || !window.read("window_strides") ||
      !window.read("base_dilations") || !window.read("window_dilations") ||
      !window.readPadding())
    return failure();
  return createReduceWindow(source, window, std::move(combiner));
}

/// Its last operands are the window's five lists.
static Imported importDynamicReduceWindow(SourceOp &source) {
  size_t count = source.op->getNumResults();
  if (failed(source.expectOperands(2 * count + 5, std::max<size_t>(count, 1))))
    return failure();
  size_t rank = source.getSizes(0).size();
  Window window(source, rank);
  if (!window.readPadding(source.operands.pop_back_val()))
    return failure();
  for (StringRef name :
       {"window_dilations", "base_dilations", "window_strides"}) {
    FailureOr<Integers> list =
        source.evaluateStatic(source.operands.pop_back_val(), rank, name);
    if (failed(list))
      return failure();
    window.lists[name] = toSizes(*list);
  }
  FailureOr<Sizes> widths =
      source.evaluate(source.operands.pop_back_val(), rank, "window");
  OwnedRegion combiner = failed(widths) ? nullptr : importCombiner(source, 0);
  if (!combiner)
    return failure();
  window.lists["window_dimensions"] = *widths;
  return createReduceWindow(source, window, std::move(combiner));
}

static Imported importSelectAndScatter(SourceOp &source) {
  if (failed(source.expectOperands(3)))
    return failure();
  Window window(source, getTensorType(source.operands[0]).getRank());
  std::array<OwnedRegion, 2> regions;
  if (!window.read("window_dimensions") || !window.read("window_strides") ||
      !window.readPadding())
    return failure();
  for (auto [number, region] : llvm::enumerate(regions))
    if (region = source.importRegion(number, RegionRole::Combiner); !region)
      return failure();
  // The sum may be of a wider type.
  for (Value &operand : llvm::drop_begin(source.operands))
    operand = source.tensors().convert(operand,
                                       source.getResultType().getElementType());
  return source.create(SelectAndScatterOp::getOperationName(), source.operands,
                       window.getAttributes(), regions);
}

void accy::stablehlo::addWindowConverters(Converters &converters) {
  converters["stablehlo.convolution"] = importConvolution<false>;
  converters["stablehlo.dynamic_conv"] = importConvolution<true>;
  converters["@stablehlo.dynamic_reduce_window"] = importDynamicReduceWindow;
  converters["stablehlo.reduce_window"] = importReduceWindow;
  converters["stablehlo.select_and_scatter"] = importSelectAndScatter;
}
