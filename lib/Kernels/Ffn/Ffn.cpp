//===- Ffn.cpp - Groups and checks an FFN ---------------------------------===//

#include "Ffn.h"

#include "BlockModel.h"
#include "Dot/Dot.h"
#include "WalkTracer.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Kernels/Trials.h"
#include "Accy/Support/AttributeNames.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace accy;

/// Fusing an FFN saves about as many flops a byte as it is wide, and its sums
/// must fit in registers.
static constexpr int64_t kWidestPayingFfn = 256;

static constexpr PatternNames kNames{"ffn", "FFN",
                                     "the hidden tensor never reaches memory"};

/// Why the FFN is better not fused, if it is.
static std::string weigh(const Ffn &ffn, Mode mode, Target target,
                         PatternTrials &trials) {
  const Product &last = ffn.contraction;
  for (const Product &product :
       llvm::concat<const Product>(ffn.expansions, ArrayRef(last))) {
    DotTypes types = DotTypes::chooseNarrowest(product, target);
    if (!types.usesTensorCores())
      return ("a dot is not on the tensor cores: " + types.whyNotTensorCores)
          .str();
  }
  int64_t width = std::max(ffn.expansions[0].depth, last.columns);
  if (mode == Mode::Auto && width > kWidestPayingFfn)
    return llvm::formatv("at width {0}, past {1}, two dots are faster", width,
                         kWidestPayingFfn);
  if (getFfnCandidates(ffn, target).empty())
    return llvm::formatv("width {0} is past the limit of the registers or the "
                         "shared memory of {1}",
                         width, target.gpu.name);
  if (mode == Mode::Auto && leavesGpuIdle(ffn, target))
    return llvm::formatv("{0} rows would leave most of the GPU idle",
                         last.rows);
  if (mode == Mode::Auto &&
      trials.isFarShort(WorkKind::Ffn, ffn.inner, last.op))
    return llvm::formatv(
        "at width {0}, every schedule is short of registers on {1}", width,
        target.gpu.name);
  return "";
}

namespace {
class FfnGrouper final : public Grouper {
public:
  using Grouper::Grouper;

  LogicalResult claim() override;
  void groupClaimed() override;

private:
  SmallVector<Ffn, 0> ffns;
};
} // namespace

LogicalResult FfnGrouper::claim() {
  func::FuncOp function = fusion.function;
  Mode wanted = getMode(fusion.options.fuseFfn);
  if (getMode(fusion.options.pairN64) == Mode::Require) {
    if (wanted == Mode::Off)
      return emitError(
          function.getLoc(),
          "pair-n64=require needs a fused FFN, but fuse-ffn is off");
    wanted = Mode::Require;
  }
  auto isClaimed = [&](Operation *op) {
    return fusion.claimedOps.contains(op);
  };
  // Two dots with a shared tensor between them are often no FFN at all, so a
  // refusal is an error only where nothing could be fused.
  SmallVector<std::pair<DotGeneralOp, std::string>> nearMisses;
  PatternTrials trials(fusion.target);
  for (DotGeneralOp dot : function.getOps<DotGeneralOp>()) {
    // An old tuning file has a schedule for each dot of a batched FFN.
    if (isClaimed(dot) || fusion.nearMatches.contains(dot) ||
        (dot->hasAttr(kFormerWorkAttrName) && Product(dot).batch > 1))
      continue;
    Match<Ffn> match = Ffn::match(dot, isClaimed);
    Ffn *ffn = match.pattern ? &*match.pattern : nullptr;
    if (!ffn && match.refusal.empty())
      continue;
    Mode mode = wanted;
    if (mode == Mode::Require && !ffn) {
      nearMisses.emplace_back(dot, match.refusal);
      mode = Mode::Auto;
    }
    FailureOr<bool> isTaken = claimPattern(
        fusion, kNames, mode, dot, ffn ? &ffn->inner : nullptr, match.refusal,
        [&] { return weigh(*ffn, mode, fusion.target, trials); });
    if (failed(isTaken))
      return failure();
    if (!*isTaken)
      continue;
    if (mode == Mode::Auto && isSymbolic(dot))
      if (int64_t rows = countMostRowsApart(*ffn, fusion.target))
        dot->setAttr(kFusesPastAttrName, Builder(dot).getI64IntegerAttr(rows));
    ffns.push_back(std::move(*ffn));
  }
  if (wanted != Mode::Require || !ffns.empty() ||
      !lacksWork(function, WorkKind::Ffn))
    return success();
  if (!nearMisses.empty())
    return emitError(nearMisses[0].first.getLoc(), "cannot fuse this FFN: ")
           << nearMisses[0].second;
  return emitError(function.getLoc(), "cannot fuse an FFN: there are no two "
                                      "dots with elementwise work between");
}

void FfnGrouper::groupClaimed() {
  for (const Ffn &ffn : ffns) {
    Group &group = fusion.groupWithEpilogue(
        WorkKind::Ffn, ffn.contraction.op->getResults(), ffn.inner);
    // A block computes its rows of the input once, and can hold them for a
    // norm.
    readRows(fusion, group, ffn.expansions);
    int64_t rows = ffn.contraction.rows;
    for (const Product &expansion : ffn.expansions)
      fusion.readOperand(group, expansion.right, rows);
    fusion.readOperand(group, ffn.contraction.right, rows);
  }
}

static AnalyzedWork analyze(WorkChecker &check) {
  auto dot = check.findLast<DotGeneralOp>();
  if (!dot)
    return failure();
  auto [ffn, refusal] = Ffn::match(dot, [](Operation *) { return false; });
  if (!ffn)
    return check.reject() << "needs two dots with elementwise work between"
                          << (refusal.empty() ? "" : ": " + refusal);
  FfnShape shape;
  shape.ffn = *ffn;
  const Product &first = ffn->expansions[0];
  Index batch = check.space.addPosition(first.batch),
        row = check.space.addPosition(first.rows),
        k = check.space.addPosition(first.depth);
  size_t depth = 0;
  if (failed(check.checkEpilogue(ffn->contraction)) ||
      failed(check.checkNoHeroUnder(ffn->contraction.right)) ||
      failed(check.findRowReductions(
          first.getLeft(check.space, batch, row, k), batch * first.rows + row,
          LineLayout::getRows(first.batch * first.rows, first.depth),
          shape.levels, depth)))
    return failure();
  for (const Product &expansion : ffn->expansions) {
    check.used[expansion.op] = 0;
    if (failed(check.checkNoHeroUnder(expansion.right)))
      return failure();
  }
  // The norm's results exist only while the input is computed.
  for (Value root : llvm::concat<Value>(check.outputs,
                                        ValueRange(shape.ffn.contraction.left)))
    for (const Read &read : findHeroReads(check.space, {root, 0}))
      if (read.tensor.getDefiningOp<ReduceOp>())
        return check.rejectDependency(read.tensor.getDefiningOp());
  for (ArrayRef<ReduceOp> level : shape.levels)
    for (ReduceOp reduce : level)
      if (!getIdentity(reduce.getBody()) || !Lines(reduce).areRows())
        return check.reject(reduce)
               << "needs a reduction of the last dimensions, "
                  "with a combiner that is known to commute";
  return share(shape);
}

/// A block takes in its whole rows of the input before it stores any.
void FfnShape::traceWalks(WalkTracer &tracer) const {
  const Product &last = ffn.contraction;
  auto [walk, batch, row, column] = tracer.walkEpilogue(last);
  if (ffn.expansions[0].depth != last.columns)
    return;
  for (const Product &expansion : ffn.expansions)
    tracer.ownOperands[&expansion.op->getOpOperand(expansion.swapped)] = {
        walk, expansion.getLeft(tracer.space, batch, row, column).position};
  for (ArrayRef<ReduceOp> level : levels)
    for (ReduceOp reduce : level)
      for (OpOperand &input : reduce.getInputsMutable())
        tracer.ownOperands[&input] = {
            walk, (batch * last.rows + row) * last.columns + column};
}

namespace accy {
extern const Kind kFfnKind = {WorkKind::Ffn, analyze,
                              createGrouper<FfnGrouper>};
} // namespace accy
