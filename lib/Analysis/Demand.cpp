//===- Demand.cpp - Which elements of each tensor a call needs ------------===//

#include "Accy/Analysis/Demand.h"

#include "Accy/Analysis/Indexing.h"
#include "Accy/Analysis/Needs.h"
#include "Accy/Dialect/Accy/AttentionView.h"
#include "Accy/Support/AttributeNames.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;

namespace {
/// Passes what is needed of one op's results on to its operands.
class Step {
public:
  Step(Operation *op, Needs &needs) : op(op), needs(needs) {}
  void run();

private:
  void need(Value tensor, ArrayRef<Coverage> dims) {
    needs.add(tensor, Coverage::join(dims));
  }
  void needAll(ValueRange tensors, ArrayRef<Coverage> dims) {
    for (Value tensor : tensors)
      need(tensor, dims);
  }
  Coverages getReads() const;
  /// The dimensions of an input: the results' first ones, but for `along`.
  Coverages combine(ArrayRef<int64_t> along) const;

  void visit(BroadcastInDimOp broadcast);
  void visit(TransposeOp transpose);
  void visit(SliceOp slice);
  void visit(ReverseOp reverse);
  void visit(PadOp pad);
  void visit(ConcatenateOp concatenate);
  void visit(WindowOp window);
  void visit(GatherOp gather);
  void visit(ScatterOp scatter);
  void visit(DotGeneralOp dot);
  void visitSlidingPart();
  void visitScan(int64_t dimension, ValueRange inputs);
  void visitAttention();

  Operation *op;
  Needs &needs;
  /// Of the results together, if they have one shape.
  Coverage whole;
  Coverages dims;
};
} // namespace

/// The elements up to `end`, which may lie outside. A constant counts only if
/// it saves much, as the first element of a dynamic dimension does.
static Coverage upTo(int64_t extent, const Size &end) {
  if (end.isConstant() && (2 * end.getConstant() > extent || end == 0))
    return extent;
  Size size = end.max(0).min(extent);
  return size == 0 ? Coverage(extent, 1) : Coverage(extent, size);
}

/// Whether the threads of some hero of its work compute it.
static bool isEpilogue(Operation *op) {
  SetVector<Operation *> sources;
  sources.insert(op);
  for (size_t next = 0; next < sources.size(); ++next)
    for (Value operand : sources[next]->getOperands())
      if (Operation *source = operand.getDefiningOp())
        sources.insert(source);
  return llvm::any_of(sources, std::mem_fn(&Operation::hasTrait<Hero>));
}

/// A rewrite may have copied the attribute to an op of another shape.
Coverages Step::getReads() const {
  ArrayRef<int64_t> shape = getSizes(getReadOperand(op).get());
  std::optional<Coverages> reads = readCoverages(op->getAttr(kReadsAttrName));
  if (reads &&
      llvm::equal(llvm::map_range(*reads, std::mem_fn(&Coverage::getExtent)),
                  shape))
    return *reads;
  return llvm::to_vector_of<Coverage>(shape);
}

Coverages Step::combine(ArrayRef<int64_t> along) const {
  Coverages input(getSizes(op->getOperand(0)).size());
  for (auto [dim, within] : llvm::zip_equal(along, getWithin(op)))
    input[dim] = within;
  for (auto [dim, own] :
       llvm::zip(getOtherDimensions(std::ssize(input), along), dims))
    input[dim] = own;
  return input;
}

void Step::visit(BroadcastInDimOp broadcast) {
  Coverages operand;
  for (auto [size, dim] : llvm::zip_equal(getSizes(broadcast.getOperand()),
                                          broadcast.getBroadcastDimensions()))
    operand.push_back(size == 1 ? 1 : dims[dim]);
  need(broadcast.getOperand(), operand);
}

void Step::visit(TransposeOp transpose) {
  Coverages operand = dims;
  for (auto [from, own] : llvm::zip_equal(transpose.getPermutation(), dims))
    operand[from] = own;
  need(transpose.getOperand(), operand);
}

void Step::visit(SliceOp slice) {
  for (auto [dim, extent, start, step] :
       llvm::zip_equal(dims, getSizes(slice.getOperand()),
                       slice.getStartIndices(), slice.getStrides()))
    if (dim.getExtent() != extent)
      dim = upTo(extent, (dim.getEnd() - 1) * step + start + 1);
  need(slice.getOperand(), dims);
}

void Step::visit(ReverseOp reverse) {
  for (int64_t dim : reverse.getDimensions())
    dims[dim] = dims[dim].getExtent();
  need(reverse.getOperand(), dims);
}

void Step::visit(PadOp pad) {
  for (auto [dim, extent, low, interior] :
       llvm::zip_equal(dims, getSizes(pad.getOperand()),
                       pad.getEdgePaddingLow(), pad.getInteriorPadding()))
    if (dim.getExtent() != extent || low != 0 || interior != 0)
      dim = upTo(extent, (dim.getEnd() - low).ceilDiv(interior + 1));
  need(pad.getOperand(), dims);
}

void Step::visit(ConcatenateOp concatenate) {
  Coverage &along = dims[concatenate.getDimension()];
  Size left = along.getEnd();
  for (Value part : concatenate.getInputs()) {
    int64_t extent = getSizes(part)[concatenate.getDimension()];
    along = upTo(extent, left);
    need(part, dims);
    left = left - extent;
  }
}

void Step::visit(WindowOp window) {
  size_t rank = getSizes(window.getOperand()).size();
  for (auto [dim, axis, taps] :
       llvm::zip_equal(window.getDimensions(), window.getAxes(),
                       ArrayRef(dims).slice(rank)))
    dims[dim] = upTo(axis.extent, (dims[dim].getEnd() - 1) * axis.stride +
                                      (taps.getEnd() - 1) * axis.dilation + 1);
  need(window.getOperand(), ArrayRef(dims).take_front(rank));
}

/// A part that is as long as the whole stays where it is.
void Step::visitSlidingPart() {
  Coverages part = getReads();
  for (auto [own, result] : llvm::zip_equal(part, dims))
    if (own.getExtent() == result.getExtent() && own.isWhole())
      own = result;
  need(getReadOperand(op).get(), part);
}

void Step::visit(GatherOp gather) {
  Coverages operand = getReads();
  for (auto [from, to] :
       llvm::zip_equal(getOtherDimensions(std::ssize(operand),
                                          gather.getCollapsedSliceDims(),
                                          gather.getOperandBatchingDims()),
                       gather.getOffsetDims()))
    if (operand[from].isWhole() &&
        operand[from].getExtent() == dims[to].getExtent())
      operand[from] = dims[to];
  need(gather.getOperand(), operand);

  auto indices =
      llvm::to_vector_of<Coverage>(getSizes(gather.getStartIndices()));
  for (auto [from, to] : llvm::zip_equal(
           getOtherDimensions(std::ssize(indices), gather.getIndexVectorDim()),
           getOtherDimensions(std::ssize(dims), gather.getOffsetDims())))
    indices[from] = dims[to];
  need(gather.getStartIndices(), indices);
}

void Step::visit(ScatterOp scatter) {
  Coverages updates = getReads();
  needAll(scatter.getInputs(), whole);
  needAll(scatter.getUpdates(), updates);
  auto indices =
      llvm::to_vector_of<Coverage>(getSizes(scatter.getScatterIndices()));
  for (auto [from, to] : llvm::zip_equal(
           getOtherDimensions(std::ssize(indices), scatter.getIndexVectorDim()),
           getOtherDimensions(std::ssize(updates),
                              scatter.getUpdateWindowDims())))
    indices[from] = updates[to];
  need(scatter.getScatterIndices(), indices);
}

void Step::visit(DotGeneralOp dot) {
  Coverages within = getWithin(dot);
  size_t firstFree = dot.getLhsBatchingDimensions().size();
  auto needSide = [&](Value tensor, ArrayRef<int64_t> batch,
                      ArrayRef<int64_t> contracted, ArrayRef<int64_t> free) {
    Coverages side(getSizes(tensor).size());
    for (auto [dim, own] : llvm::zip(batch, dims))
      side[dim] = own;
    for (auto [dim, own] : llvm::zip_equal(contracted, within))
      side[dim] = own;
    for (int64_t dim : free)
      side[dim] = dims[firstFree++];
    need(tensor, side);
  };
  needSide(dot.getLhs(), dot.getLhsBatchingDimensions(),
           dot.getLhsContractingDimensions(), dot.getLhsFreeDimensions());
  needSide(dot.getRhs(), dot.getRhsBatchingDimensions(),
           dot.getRhsContractingDimensions(), dot.getRhsFreeDimensions());
}

void Step::visitScan(int64_t dimension, ValueRange inputs) {
  Coverage within = getWithin(op)[0];
  dims[dimension] = within;
  needAll(inputs, dims);
  if (auto chunked = dyn_cast<ScanChunksOp>(op)) {
    dims.erase(dims.begin() + dimension);
    dims.emplace_back(getSizes(chunked.getCarries()[0]).back(),
                      within.count().ceilDiv(chunked.getChunkSize()));
    needAll(chunked.getCarries(), dims);
  }
}

void Step::visitAttention() {
  AttentionView view(op);
  Coverages within = getWithin(op);
  std::optional<Coverage> rows[3];
  auto add = [&](int number, const Coverage &more) {
    rows[number] = rows[number].value_or(more).unite(more);
  };
  for (OpResult result : op->getResults()) {
    const Coverage *needed = needs.find(result);
    if (!needed)
      continue;
    Coverages own = needed->split(getSizes(result));
    if (isa<AttentionPartsOp>(op))
      own.erase(own.begin());
    if (view.isGradient() && own.size() == 3)
      own = {own[0], view.group, within[1]};
    for (int number : {0, 1, 2})
      add(number, own[number]);
  }
  Coverages ofRows = llvm::map_to_vector(
      rows, [](const std::optional<Coverage> &each) { return *each; });
  for (OpOperand &operand : op->getOpOperands()) {
    ArrayRef<int64_t> shape = getSizes(operand.get());
    unsigned number = operand.getOperandNumber();
    Coverages own = ofRows;
    if (number == 1 || number == 2)
      own = {ofRows[0], within[0], shape[2]};
    else if (number >= op->getNumOperands() - view.getSides().size())
      own.push_back(within[0]);
    else if (shape.size() == 4)
      own.push_back(shape[3]);
    need(operand.get(), own);
  }
}

void Step::run() {
  SmallVector<Coverage, 2> needed;
  for (Value result : op->getResults())
    if (const Coverage *own = needs.find(result))
      needed.push_back(*own);
  if (needed.empty())
    return;
  if (AttentionView::isAttention(op))
    return visitAttention();
  // A loop in a kernel has scalars beside tensors of one size.
  whole = *std::ranges::max_element(needed, {}, &Coverage::getExtent);
  for (const Coverage &own : needed)
    if (own.getExtent() == whole.getExtent())
      whole = whole.unite(own);
  if (!isa<ElementwiseOpInterface, ReshapeOp, LoopOp>(op) ||
      op->hasAttr(kReadsAttrName))
    dims = whole.split(getSizes(op->getResult(0)));

  TypeSwitch<Operation *>(op)
      .Case<ElementwiseOpInterface, ReshapeOp, LoopOp>([&](auto) {
        // A hero's threads must also reach what its epilogue fills in.
        Value part =
            op->hasAttr(kReadsAttrName) && isa<SelectOp>(op) && !isEpilogue(op)
                ? getReadOperand(op).get()
                : Value();
        if (part)
          visitSlidingPart();
        for (OpOperand &operand : op->getOpOperands())
          if (countElements(operand.get()) == whole.getExtent() &&
              !(part && &operand == &getReadOperand(op)))
            need(operand.get(), whole);
      })
      .Case<BroadcastInDimOp, TransposeOp, SliceOp, ReverseOp, PadOp,
            ConcatenateOp, WindowOp, GatherOp, ScatterOp, DotGeneralOp>(
          [&](auto typed) { visit(typed); })
      .Case([&](DynamicSliceOp) { visitSlidingPart(); })
      .Case([&](DynamicUpdateSliceOp update) {
        need(update.getOperand(), whole);
        visitSlidingPart();
      })
      .Case<ReduceOp, ReduceChunksOp>([&](auto reduce) {
        needAll(reduce.getInputs(), combine(reduce.getDimensions()));
      })
      .Case<ScanOp, ScanChunksOp>(
          [&](auto scan) { visitScan(scan.getDimension(), scan.getInputs()); })
      .Case<SortOp, SortChunksOp>([&](auto sort) {
        dims[sort.getDimension()] = getWithin(op)[0];
        needAll(sort.getInputs(), dims);
      })
      .Case([&](FoldUpdatesOp fold) {
        needAll(fold.getInputs(), whole);
        for (Value other : op->getOperands().drop_front(op->getNumResults()))
          need(other, Coverage(countElements(other)));
      })
      .Default([&](Operation *) {
        for (Value operand : op->getOperands())
          need(operand, Coverage(countElements(operand)));
      });
  // What is left are scalars, and other operands that the op reads whole.
  for (Value operand : op->getOperands())
    if (!needs.find(operand) || countElements(operand) == 1)
      need(operand, Coverage(countElements(operand)));
}

bool Needs::add(Value tensor, const Coverage &more) {
  auto [entry, isNew] = coverages.try_emplace(tensor, more);
  if (isNew)
    return true;
  Coverage old = std::exchange(entry->second, entry->second.unite(more));
  return old != entry->second;
}

void Needs::follow(WorkOp work, Operation *end) {
  for (Operation &op : llvm::reverse(work.getBody().front())) {
    if (&op == end)
      break;
    Step(&op, *this).run();
  }
}

static std::optional<Coverages> getCoverages(Operation *op) {
  if (!isa_and_present<WorkOp>(op))
    return std::nullopt;
  return readCoverages(op->getDiscardableAttr(kCoveragesAttrName));
}

Coverage accy::getDemand(ValueRange tensors) {
  Operation *parent = tensors[0].getParentBlock()->getParentOp();
  std::optional<Coverages> operands = getCoverages(parent);
  std::optional<Coverage> all;
  if (operands) {
    auto work = cast<WorkOp>(parent);
    Needs needs;
    for (auto [output, coverage] : llvm::zip_equal(
             work.getYieldedValues(),
             ArrayRef(*operands).take_back(work.getOutputs().size())))
      needs.add(output, coverage);
    needs.follow(work,
                 llvm::all_equal(llvm::map_range(
                     tensors, [](Value each) { return each.getDefiningOp(); }))
                     ? tensors[0].getDefiningOp()
                     : nullptr);
    for (Value tensor : tensors)
      if (const Coverage *own = needs.find(tensor))
        all = all.value_or(*own).unite(*own);
  }
  return all.value_or(countElements(tensors[0]));
}

Coverage accy::getDemand(Value tensor) { return getDemand(ValueRange(tensor)); }

Coverage accy::getDemand(Value tensor, ArrayRef<int64_t> dimensions) {
  Coverages dims = getDemand(tensor).split(getSizes(tensor));
  return Coverage::join(
      llvm::map_to_vector(dimensions, [&](int64_t dim) { return dims[dim]; }));
}

Coverage accy::getStorage(Value tensor) {
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    if (auto all = getCoverages(argument.getOwner()->getParentOp()))
      return (*all)[argument.getArgNumber()];
  return countElements(tensor);
}

int64_t accy::countTypicalBytes(Value argument) {
  return std::min(countMovedBytes(argument),
                  getStorage(argument).countTypical() *
                      getElementBytes(argument.getType()));
}

bool accy::takesSizes(WorkOp work) {
  auto visit = [](Operation *op) {
    return isa<SizeOp>(op) || hasWithin(op) || op->hasAttr(kCoveragesAttrName)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return work->walk(visit).wasInterrupted();
}
