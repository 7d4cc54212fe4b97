//===- Attention.cpp - Groups and checks attention ------------------------===//

#include "Attention.h"

#include "Masks.h"
#include "Match.h"
#include "Patterns.h"
#include "WalkTracer.h"
#include "WorkChecker.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Builders/TileLoops.h"

using namespace mlir;
using namespace accy;

static constexpr PatternNames kNames{"attention", "attention",
                                     "the scores never reach memory"};
static constexpr int64_t kMostRepeats = 128;

static SmallVector<Operation *> findAttentions(Block &block) {
  return llvm::filter_to_vector(llvm::make_pointer_range(block),
                                AttentionView::isAttention);
}

/// Expands the ops that no kernel will run, and leaves one for each kernel.
static LogicalResult settleOps(func::FuncOp function,
                               const Planning &planning) {
  Mode mode = getMode(planning.options.fuseAttention);
  SmallVector<Operation *> ops = findAttentions(function.front());
  for (Operation *op : ops) {
    AttentionView view(op);
    std::string refusal =
        mode == Mode::Off
            ? "fuse-attention is off"
            : findLimit({view.getElementType(), view.precision, view.depth,
                         view.valueDepth, view.isGradient()},
                        planning.target);
    bool isEmpty = llvm::any_of(op->getOperands(), [](Value operand) {
      return countElements(operand) == 0;
    });
    if (!isEmpty && !refusal.empty()) {
      planning.log.add(op, kNames.key, false, refusal);
      if (mode == Mode::Require)
        return emitError(op->getLoc(), "cannot fuse this attention: ")
               << refusal;
    }
    if (isEmpty || !refusal.empty())
      expandAttention(op);
    else if (auto gradient = dyn_cast<AttentionGradOp>(op))
      separateGradient(gradient);
  }
  if (!ops.empty())
    tile::eraseDeadOps(function);
  return success();
}

static LogicalResult raise(func::FuncOp function, const Planning &planning) {
  if (getMode(planning.options.fuseAttention) != Mode::Off) {
    raiseAttention(function.front(), planning.target, mayRound(planning),
                   &planning.log);
    addRanges(function.front(), planning.target, planning.log);
  }
  return settleOps(function, planning);
}

/// A work of this kind once held the plain ops.
static void upgrade(WorkOp work) {
  Block &body = work.getBody().front();
  if (body.getOps<DotGeneralOp>().empty() || !findAttentions(body).empty())
    return;
  if (std::optional<Target> target =
          Target::find(work->getParentOfType<ModuleOp>()))
    raiseAttention(body, *target, /*mayRound=*/true, nullptr);
  // Products of two 16-bit types now meet in f32, which takes other schedules.
  for (Operation *op : findAttentions(body))
    if (AttentionView(op).getElementType().isF32())
      work.removeScheduleAttr();
}

namespace {
class AttentionGrouper final : public Grouper {
public:
  using Grouper::Grouper;

  void separate() override { settled = settleOps(fusion.function, fusion); }
  LogicalResult claim() override;
  void groupClaimed() override;

private:
  LogicalResult settled = success();
};
} // namespace

LogicalResult AttentionGrouper::claim() {
  if (failed(settled))
    return failure();
  func::FuncOp function = fusion.function;
  Mode mode = getMode(fusion.options.fuseAttention);
  for (DotGeneralOp dot : function.getOps<DotGeneralOp>()) {
    std::unique_ptr<FoundAttention> found = matchAttention(dot);
    if (!found || !fusion.nearMatches.insert(found->last).second)
      continue;
    std::string refusal = findRefusal(*found, fusion.target, mayRound(fusion));
    if (failed(claimPattern(
            fusion, kNames, mode, found->last, nullptr,
            refusal.empty() ? "its tensors are not arranged by reshapes and "
                              "transposes of whole dimensions"
                            : refusal,
            {})))
      return failure();
  }
  SmallVector<Operation *> ops = findAttentions(function.front());
  for (Operation *op : ops)
    fusion.log.add(op, kNames.key, true, kNames.gain);
  fusion.claimedOps.insert_range(ops);
  if (mode == Mode::Require && ops.empty() &&
      lacksWork(function, WorkKind::Attention))
    return emitError(
        function.getLoc(),
        "cannot fuse attention: there are no two dots with a softmax, "
        "exp(x - max) / sum, between");
  return success();
}

void AttentionGrouper::groupClaimed() {
  for (Operation *op : findAttentions(fusion.function.front())) {
    AttentionView view(op);
    Group &group = fusion.groupWithEpilogue(
        WorkKind::Attention,
        llvm::filter_to_vector(
            ValueRange(op->getResults()),
            [](Value result) { return !result.use_empty(); }),
        {});
    group.skipsMasked = true;
    for (Value side : view.getSides())
      fusion.readAll(
          side, fusion.addDomain(group, Domain::Unstored, countElements(side)));
    for (OpOperand &operand :
         op->getOpOperands().drop_back(view.getSides().size())) {
      Value tensor = operand.get();
      bool isHeld = operand.getOperandNumber() == 0 && !view.isGradient();
      fusion.readOperand(group, tensor, isHeld ? 1 : view.group * view.queries);
      // Each operand of a gradient is streamed by one of its kernels.
      IndexSpace space;
      Value source = skipViews(space, {tensor, 0}).tensor;
      if (view.isGradient() && !getSplatValue(source))
        fusion.requireInMemory(source, group.position);
    }
  }
}

/// How many neighbours in the op's batch have the same keys and values, as they
/// do where a program repeats its key heads.
static int64_t countRepeats(const AttentionView &view) {
  auto isRepeated = [&](Value tensor, int64_t count) {
    IndexSpace space;
    int64_t size = countElements(tensor) / view.batch;
    Index outer = space.addPosition(view.batch / count),
          repeat = space.addPosition(count);
    bool differs = false;
    forEachRead(
        space,
        {tensor, (outer * count + repeat) * size + space.addPosition(size)},
        [&](const Read &read) {
          bool passes = isTransparent(read.tensor.getDefiningOp());
          differs |= !passes && !getSplatValue(read.tensor) &&
                     space.dependsOn(read.position, repeat);
          return passes;
        });
    return !differs;
  };
  for (int64_t count = std::min(view.batch, kMostRepeats); count > 1; --count)
    if (view.batch % count == 0 && isRepeated(view.getKeys(), count) &&
        isRepeated(view.getValues(), count))
      return count;
  return 1;
}

/// What a call needs of the held positions of all heads.
static Coverage findNeeded(const AttentionView &view, int64_t positions) {
  std::optional<Coverage> needed;
  for (Value result : view.op->getResults()) {
    if (result.use_empty())
      continue;
    // The batch and the held positions lead all results but the parts'.
    int64_t width =
        getSizes(result).size() == 3 + isa<AttentionPartsOp>(view.op) &&
                !view.isGradient()
            ? 1
            : getSizes(result).back();
    Coverage own = getDemand(result).project(width, positions);
    needed = needed.value_or(own).unite(own);
  }
  return needed.value_or(positions);
}

/// Whether a call of few queries may have many keys.
static bool keysOutgrow(const Size &queries, const Size &keys) {
  auto atLeast = [&](const Symbol &symbol) {
    return llvm::is_contained(queries.getSymbols(), symbol) ? Size(symbol.least)
                                                            : Size(symbol);
  };
  return keys.substitute(atLeast).getBound() > kMostPackedQueries;
}

AttentionShape::AttentionShape(Operation *op, Goal goal)
    : view(op), goal(goal) {
  takesLogSumExp = view.isGradient() && !mayFillWholeRow(view);
  Coverages within = getWithin(op);
  if (holdsKeys()) {
    batch = view.batch;
    heads = view.group;
    rows = heads * view.queries;
    Coverages axes =
        findNeeded(view, batch * view.keys).split({batch, view.keys});
    batches = axes[0];
    heldOfHead = axes[1].getEnd();
    held = {view.keys, heldOfHead};
    streamed = Coverage::join({view.group, within[1]});
    return;
  }

  streamed = within[0];
  int64_t allHeads = view.batch * view.group;
  Coverage needed = findNeeded(view, allHeads * view.queries);
  heldOfHead = needed.project(1, view.queries).getEnd();
  bool isWhole = heldOfHead == view.queries;
  if (view.queries <= kMostPackedQueries ||
      (!isWhole && keysOutgrow(heldOfHead, streamed.count())))
    packable = view.group * countRepeats(view);
  int64_t most = std::max<int64_t>(heldOfHead.getBound(), 1);
  heads = most <= kMostPackedQueries ? packable : 1;
  interleaves = heads > 1 && !isWhole;
  batch = allHeads / heads;
  rows = heads * (interleaves ? most : view.queries);
  Coverages axes = needed.split({batch, heads * view.queries});
  batches = axes[0];
  held = {rows, interleaves ? heldOfHead * heads : axes[1].getEnd()};
}

Index AttentionShape::locateRow(IndexSpace &space, const Index &batch,
                                const Index &row, const Index &column,
                                int64_t width) const {
  if (!interleaves)
    return (batch * rows + row) * width + column;
  Index head = batch * heads + space.mod(row, heads);
  return (head * view.queries + space.floorDiv(row, heads)) * width + column;
}

int64_t AttentionShape::countParts(const Schedule &schedule) const {
  if (goal == Goal::ScoresGrad)
    return llvm::divideCeilSigned(view.keys, schedule.tileN);
  auto split = dyn_cast<AttentionPartsOp>(view.op);
  return split ? split.getParts() : std::max<int64_t>(schedule.splits, 1);
}

Index AttentionShape::locateKey(IndexSpace &space, const Index &batch,
                                const Index &key, const Index &column,
                                int64_t width) const {
  Index head = space.floorDiv(batch * heads, view.group);
  return (head * view.keys + key) * width + column;
}

static AnalyzedWork analyze(WorkChecker &check) {
  auto *hero = llvm::find_if(check.heroes, AttentionView::isAttention);
  if (hero == check.heroes.end())
    return check.reject() << "needs an accy.attention, or a softmax between "
                             "two dots";
  std::optional<Goal> goal = findGoal(*hero);
  if (!goal)
    return check.reject(*hero)
           << "computes the gradient of the queries, of the scores, or of keys "
              "and values";
  if (failed(check.checkEpilogue(*hero)))
    return failure();
  return share(AttentionShape(*hero, *goal));
}

void AttentionShape::traceWalks(WalkTracer &tracer) const {
  // Other blocks read all that is streamed, so only an epilogue's operand can
  // be overwritten, and only where there is one tile to store.
  if (goal != Goal::Output || !view.op->getResult(1).use_empty() ||
      !view.op->getResult(2).use_empty())
    return;
  Value output = view.op->getResult(0);
  WalkTracer::Visit visit = tracer.startWalk(countElements(output));
  auto traced = traceForward(tracer.space, {output, visit.position});
  for (auto [write, tensor] : llvm::zip_equal(tracer.writes, tracer.outputs))
    write = {visit.walk, traced[tensor]};
}

void AttentionShape::emit(Kernel &kernel) const {
  (goal == Goal::Output ? emitOutput : emitGradient)(kernel, *this);
}

namespace accy {
extern const Kind kAttentionKind = {.id = WorkKind::Attention,
                                    .analyze = analyze,
                                    .createGrouper =
                                        createGrouper<AttentionGrouper>,
                                    .raise = raise,
                                    .upgrade = upgrade};
} // namespace accy
