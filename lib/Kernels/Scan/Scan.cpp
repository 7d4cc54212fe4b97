//===- Scan.cpp - Groups, checks and splits a scan ------------------------===//

#include "Scan.h"
#include "Accy/Analysis/Demand.h"
#include "Accy/Support/AttributeNames.h"

#include "Splitter.h"
#include "WalkTracer.h"
#include "WorkChecker.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace accy;

namespace {
class ScanGrouper final : public Grouper {
public:
  using Grouper::Grouper;

  std::optional<StringRef> attach(Operation *hero, ArrayRef<Access> reads,
                                  bool isStored) override;

  std::optional<WorkKind> adoptHero(Operation *hero) override {
    return isa<ScanOp, ScanChunksOp>(hero) ? std::optional(WorkKind::Scan)
                                           : std::nullopt;
  }
};
} // namespace

std::optional<StringRef> ScanGrouper::attach(Operation *hero,
                                             ArrayRef<Access> reads,
                                             bool /*isStored*/) {
  if (!isa<ScanOp>(hero))
    return std::nullopt;
  return fusion.attachInPlace(hero, reads, WorkKind::Scan);
}

static AnalyzedWork analyze(WorkChecker &check) {
  auto *found = llvm::find_if(check.heroes, llvm::IsaPred<ScanChunksOp>);
  Operation *scan =
      found != check.heroes.end() ? *found : check.findLast<ScanOp>();
  if (!scan || failed(check.checkReadInPlace(scan)))
    return failure();
  auto chunked = dyn_cast<ScanChunksOp>(scan);
  Lines lines(scan);
  Grain grain = lines.getGrain() | lines.findGrain();
  for (Value output : check.outputs)
    grain = grain | lines.findInputGrain(output);
  ScanShape shape(
      lines, chunked ? chunked.getReverse() : cast<ScanOp>(scan).getReverse(),
      grain);
  shape.covered = lines.split(getDemand(check.outputs)).first;
  return share(shape);
}

void ScanShape::traceWalks(WalkTracer &tracer) const {
  // Lanes that are past the end of a chunk read on into the next.
  if (lines.chunks > 1)
    return;
  WalkTracer::Visit visit = tracer.walkAllOutputs();
  for (OpOperand &input :
       lines.op->getOpOperands().take_front(lines.inputs.size()))
    tracer.ownOperands[&input] = visit;
}

/// The total of each chunk, a scan of those, and then a scan of each chunk.
void ScanShape::split(Splitter &splitter) const {
  auto scan = cast<ScanOp>(lines.op);
  ReduceChunksOp chunks = splitter.createChunks(lines, reverse);
  ValueRange totals =
      splitter.launch(WorkKind::Reduction, chunks.getResults()).getResults();
  auto running =
      ScanOp::create(splitter.builder, totals,
                     static_cast<int64_t>(lines.across.size()), reverse);
  setCoverages(running, kWithinAttrName,
               lines.coverChunks(chunks.getChunkSize()));
  IRMapping forRunning, forLast;
  scan.getBody().cloneInto(&running.getBody(), forRunning);
  ValueRange carries =
      splitter.launch(WorkKind::Scan, running.getResults()).getResults();
  auto last =
      ScanChunksOp::create(splitter.builder, scan.getInputs(), carries,
                           scan.getDimension(), reverse, chunks.getChunkSize());
  setCoverages(last, kWithinAttrName, lines.within);
  scan.getBody().cloneInto(&last.getBody(), forLast);
  splitter.replace(scan, last.getResults());
  splitter.outputs =
      splitter.launchBulk(WorkKind::Scan, splitter.outputs).getResults();
}

namespace accy {
extern const Kind kScanKind = {WorkKind::Scan, analyze,
                               createGrouper<ScanGrouper>};
} // namespace accy
