//===- GroupProducers.cpp - Ops join the groups that read them ------------===//

#include "Accy/Analysis/SizeMask.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Transforms/Fusion.h"

using namespace mlir;
using namespace accy;

/// The veto on duplicated work.
static constexpr size_t kMostRecomputations = 8;
/// How far the cost model looks up from an op.
static constexpr size_t kMostConeOps = 48;
/// Instructions for each element of a conversion, and of a dequantization,
/// which also saves bytes.
static constexpr double kConversionCost = 12, kDequantizationCost = 32;
/// Instructions for each element that a kernel's wait for memory hides.
static constexpr double kHiddenCost = 6;
/// Instructions for each element of a mask that is made of iotas.
static constexpr double kMostMaskCost = 48;
/// Room for a generator of random bits.
static constexpr size_t kMostOpsWithUnstored = 448;
static constexpr size_t kMostOpsOnSizes = 16;
static constexpr int64_t kMostSizes = 4;

Fusion::Cone Fusion::summarize(Value tensor) {
  Cone cone;
  auto size = static_cast<double>(countElements(tensor));
  SetVector<Value> seen;
  seen.insert(tensor);
  for (size_t next = 0; next < seen.size() && next < kMostConeOps; ++next) {
    Value value = seen[next];
    Operation *op = value.getDefiningOp();
    double share =
        std::min(1.0, static_cast<double>(countElements(value)) / size);
    if (auto reduce = dyn_cast_if_present<ReduceOp>(op);
        reduce && !claimedOps.contains(op)) {
      Lines lines(reduce);
      cone.isReduced |= lines.count == countElements(tensor);
      if (!cone.rowReduce && !isLongLoneRow(lines, target.gpu))
        cone.rowReduce = lines.getLayout();
    }
    if (!isFusible(op) || isHero(op) || claimedOps.contains(op) ||
        (next > 0 && deadlines.contains(value))) {
      cone.bytes +=
          share * static_cast<double>(getElementBytes(value.getType()));
      continue;
    }
    cone.hasIota |= isa<IotaOp>(op);
    auto elementwise = dyn_cast<ElementwiseOpInterface>(op);
    bool isFree = isa<ViewOpInterface, ConstantOp>(op);
    cone.instructions += share * (elementwise ? elementwise.getCost()
                                  : isFree    ? 0
                                              : 4);
    for (Value operand : op->getOperands())
      if (!getSplatValue(operand))
        seen.insert(operand);
  }
  if (seen.size() > kMostConeOps)
    cone.instructions *= 4;
  return cone;
}

void Fusion::fuse(Operation *op, const Access &access) {
  Group &group = *access.domain->group;
  group.ops.insert(op);
  for (Value result : op->getResults())
    group.inputs.erase(result);
  for (Value operand : op->getOperands()) {
    Access next = access;
    int64_t size = countElements(operand);
    if (isTransparent(op)) {
      next.index = getOperandPosition(space, op, access.index);
    } else {
      next.index = space.addPosition(size);
      next.isExact = size == 1;
      // A gather reads one element of its table for each of its own.
      if (!isa<GatherOp>(op) || operand != op->getOperand(0))
        next.count *= std::min(
            1.0, static_cast<double>(size) /
                     static_cast<double>(countElements(op->getResult(0))));
    }
    addAccess(operand, next);
  }
}

/// Whether the tensor is a concatenate, but for views and conversions. Each of
/// its elements is then loaded by itself, behind a branch. Not so the fields of
/// packed integers, which are stacked.
static bool isJoined(Value tensor) {
  while (isa_and_present<ViewOpInterface, ConvertOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  if (std::optional<SizeChoice> choice =
          SizeChoice::match(tensor.getDefiningOp()))
    return choice->later.getDefiningOp<GatherOp>();
  auto concatenate = tensor.getDefiningOp<ConcatenateOp>();
  return concatenate && (!concatenate.getType().getElementType().isInteger() ||
                         getSizes(tensor)[concatenate.getDimension()] >
                             concatenate->getNumOperands());
}

/// Whether the op only pads or widens what a window slides over. Storing its
/// operand is then always better than storing it.
static bool feedsWindow(Operation *op) {
  while ((isa<PadOp, ConvertOp>(op) || SizeMask::match(op)) &&
         op->hasOneUse()) {
    if (isa<ConvertOp>(op) &&
        countBytes(op->getOperand(0)) > countBytes(op->getResult(0)))
      return false;
    op = *op->user_begin();
  }
  return isa<WindowOp>(op);
}

/// Whether it is a short shape or a mask of one dimension that a few ops make
/// of sizes. A static program would have a constant or a guard there.
static bool isMadeOfSizes(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.getNumElements() > kMostSizes &&
      (type.getRank() != 1 || !type.getElementType().isInteger(1)))
    return false;
  SetVector<Value> cone;
  cone.insert(tensor);
  bool hasSize = false;
  for (size_t next = 0; next < cone.size(); ++next) {
    Operation *op = cone[next].getDefiningOp();
    if (next == kMostOpsOnSizes ||
        !(getSplatValue(cone[next]) ||
          isa_and_present<ElementwiseOpInterface, ViewOpInterface,
                          ConcatenateOp, IotaOp, SizeOp>(op)))
      return false;
    hasSize |= isa<SizeOp>(op);
    cone.insert_range(op->getOperands());
  }
  return hasSize;
}

/// Whether the op is part of a mask, a bias or dropout that would take far more
/// memory than what it is computed from.
bool Fusion::staysUnstored(Operation *op, ArrayRef<Access> reads) {
  DenseMap<Group *, size_t> perGroup;
  int64_t least = INT64_MAX;
  for (const Access &read : reads) {
    Group &group = *read.domain->group;
    if (read.domain->role != Domain::Unstored ||
        group.ops.size() >= kMostOpsWithUnstored ||
        group.inputs.size() + op->getNumOperands() > kMostKernelArguments / 2 ||
        ++perGroup[&group] > kMostRecomputations)
      return false;
    least = std::min(least, read.domain->size);
  }
  Value result = op->getResult(0);
  Cone cone = summarize(result);
  // Random bits may be drawn in halves.
  return 4 * countElements(result) >= least ||
         (!cone.rowReduce && cone.instructions <= kMostMaskCost &&
          4 * cone.bytes <
              static_cast<double>(getElementBytes(result.getType())));
}

/// Why the op should not be computed wherever it is read, or nothing.
StringRef Fusion::findFusionRefusal(Operation *op, Accesses &reads) {
  Value result = op->getResult(0);
  if (op->getNumOperands() == 0 || isMadeOfSizes(result))
    return "";
  if (!reads.empty() && staysUnstored(op, reads))
    return "";
  DenseMap<Group *, size_t> perGroup;
  for (const Access &read : reads) {
    if (!hasRoom(*read.domain->group, op))
      return "its reader's kernel is at its limit of ops or parameters";
    if (space.getComplexity(read.index) > kMostIndexComplexity)
      return "the index arithmetic would grow too long";
    if (++perGroup[read.domain->group] > kMostReadsOfValue / 2)
      return "it would be read at too many different indices";
  }
  auto size = static_cast<double>(countElements(result));
  auto isPrologue = [](const Access &read) {
    return read.domain->role == Domain::Prologue;
  };
  bool inPrologue = llvm::any_of(reads, isPrologue);
  if (isa<ViewOpInterface>(op) || feedsWindow(op) ||
      (reads.size() == 1 && reads[0].count <= size && !inPrologue))
    return "";

  // A kernel can skip only what a mask inside it hides.
  Cone cone = summarize(result);
  if (cone.hasIota && !cone.rowReduce && cone.instructions <= kMostMaskCost &&
      !inPrologue && llvm::any_of(reads, [](const Access &read) {
        return read.domain->group->skipsMasked;
      }))
    return "";
  if (reads.size() > kMostRecomputations)
    return "it would be computed again at too many different indices";
  if (cone.rowReduce) {
    const LineLayout &rows = *cone.rowReduce;
    bool isPerRow = countElements(result) == rows.count;
    if (isPerRow && perGroup.size() == 1 && matchRows(reads, rows))
      return "";
    auto isElsewhere = [&](const Access &read) {
      return isPrologue(read) || read.domain != reads[0].domain;
    };
    // Inside a pipeline, storing only each row's results may be cheaper.
    // A reduction that is too long for one at the bounds is not in most calls.
    bool isInside = !inPrologue && llvm::any_of(reads, [&](const Access &read) {
      Group &group = *read.domain->group;
      return group.reductions > 0 &&
             (read.domain == group.elements ||
              (read.domain->role == Domain::Other && isSymbolic(op)));
    });
    if (countElements(result) == rows.countElements() && !isInside &&
        llvm::any_of(reads, isElsewhere))
      return "it ends a row pipeline, and is read by several kernels or a dot";
  }
  if (cone.isReduced)
    return "it is the epilogue of a reduction, and is read more than once";
  auto ownBytes = static_cast<double>(getElementBytes(result.getType()));
  bool isReread = llvm::any_of(
      reads, [&](const Access &read) { return read.count > size; });
  if (llvm::all_of(reads, isPrologue) && !(isReread && isJoined(result)) &&
      ((cone.instructions <= kConversionCost && cone.bytes <= 2.5 * ownBytes) ||
       (cone.instructions <= kDequantizationCost && cone.bytes > 0 &&
        cone.bytes < ownBytes)))
    return "";

  double count = 0, passes = 0, instructions = -size * cone.instructions;
  for (const Access &read : reads) {
    count += read.count;
    // A prologue gives up the asynchronous copy. A thread's elements share a
    // scalar.
    double each = isPrologue(read) ? 4 * cone.instructions
                                   : cone.instructions - kHiddenCost;
    instructions += read.count * std::max(each, 0.0) / (size == 1 ? 16 : 1);
    passes += std::min(read.count, size);
  }
  if (llvm::all_of(reads, [&](const Access &read) {
        return llvm::all_of(op->getOperands(), [&](Value operand) {
          return getSplatValue(operand) ||
                 (isa<BlockArgument>(operand) &&
                  read.domain->group->inputs.contains(operand));
        });
      }))
    cone.bytes = 0; // Its readers load the operands anyway.
  const Gpu &gpu = target.gpu;
  double again = std::max(instructions, 0.0) * 2 / gpu.scalarFlopsPerSecond +
                 (passes - size) * cone.bytes / gpu.memoryBytesPerSecond;
  bool hasHost = llvm::any_of(reads, [&](const Access &read) {
    Group &group = *read.domain->group;
    return group.output && isIdentity(read, result) &&
           (read.domain == group.output || read.domain == group.elements);
  });
  double stored =
      (hasHost ? 0 : kLaunchSeconds) +
      (passes + (hasHost ? 0 : size)) * ownBytes / gpu.memoryBytesPerSecond;
  if (again > stored)
    return "computing it again costs more than storing it";
  if (count > size)
    log.add(op, "producer", true,
            "computing it again costs less than storing it");
  return "";
}

/// Makes the tensor one more output of a group that computes all of it anyway.
bool Fusion::tryHost(Value tensor, ArrayRef<Access> reads, Group &host) {
  if (!host.output || !hasRoom(host, tensor.getDefiningOp()) ||
      host.outputs.size() >= kMostOutputsOfWork ||
      host.position >= deadlines.lookup_or(tensor, INT64_MAX))
    return false;
  auto isWhole = [&](const Access &read) {
    return (read.domain == host.output || read.domain == host.elements) &&
           isIdentity(read, tensor);
  };
  if (!llvm::all_of(reads, isWhole)) {
    std::optional<LineLayout> lines = summarize(tensor).rowReduce;
    if (!lines || lines->count != countElements(tensor))
      return false;
    std::optional<LineLayout> rows = matchRows(reads, *lines);
    if (!rows)
      return false;
    holdRows(host, *rows);
  }
  host.revisitsRows |= countElements(tensor) != host.output->size;
  host.outputs.insert(tensor);
  return true;
}

/// A group of the same size that reads one of the op's operands as it does.
Group *Fusion::findSibling(Operation *op) {
  if (!isa<ElementwiseOpInterface>(op))
    return nullptr;
  for (Value operand : op->getOperands())
    for (const Access &read :
         ArrayRef(accesses[operand]).take_back(kMostRecomputations))
      if (read.domain == read.domain->group->output &&
          isIdentity(read, operand) && read.domain->group->isPlain())
        return read.domain->group;
  return nullptr;
}

/// A new group whose outputs are the op's results that anything needs.
Access Fusion::startGroup(Operation *op) {
  Group &group = addGroup(std::nullopt, op);
  group.output =
      addDomain(group, Domain::Output, countElements(op->getResult(0)));
  group.outputs.insert_range(findNeededResults(op));
  return {group.output, group.output->position,
          static_cast<double>(group.output->size)};
}

void Fusion::visitProducer(Operation *op) {
  Value result = op->getResult(0);
  Accesses reads = accesses[result];
  bool isRequired = deadlines.contains(result);
  StringRef refusal =
      isRequired ? "it must be in memory anyway" : findFusionRefusal(op, reads);
  if (refusal.empty()) {
    for (const Access &read : reads)
      fuse(op, read);
    return;
  }

  Group *host = reads.empty() ? findSibling(op) : &findEarliestGroup(reads);
  Accesses own;
  if (host)
    own = reads.empty() ? Accesses{{host->output, host->output->position,
                                    static_cast<double>(host->output->size)}}
                        : filterByGroup(reads, *host);
  if (host && tryHost(result, own, *host)) {
    log.add(op, "output", true,
            reads.empty()
                ? "it reads what another result's kernel reads"
                : "its first reader's kernel also stores it, since " + refusal);
  } else {
    if (!reads.empty())
      log.add(op, "producer", false, refusal);
    own = {startGroup(op)};
  }
  for (const Access &read : own)
    fuse(op, read);
}
