//===- GroupHeroes.cpp - Reductions, scans and updates find a group -------===//

#include "Fusion.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;

/// A longer row is too slow for one block, unless all blocks have one.
static constexpr int64_t kLongestLoneRow = 65535;
/// The columns of 32-bit elements in a sector, and in a cache line.
static constexpr int64_t kSectorColumns = kSectorBytes / 4,
                         kCacheLineColumns = kCacheLineBytes / 4;
/// How far up a reduction looks for the tensor that it shares with another.
static constexpr int kMostStepsToSource = 16;

static constexpr StringLiteral kAcrossBlocks =
    "its readers would depend on what other blocks compute";

/// A block takes at least a sector of columns, and should take a cache line of
/// those that it reads from memory in each pass.
bool accy::isLongLoneRow(const LineLayout &rows, const Gpu &gpu) {
  int64_t inner = rows.getInner();
  return rows.length * std::min(inner, kSectorColumns) > kLongestLoneRow &&
         2 * rows.count <
             gpu.multiprocessors * std::min(inner, kCacheLineColumns);
}

static bool canHoldRows(const Group &group, const LineLayout &rows) {
  if (group.elements)
    return group.rows == rows;
  return group.kind == WorkKind::Elementwise && group.output &&
         (group.output->size == rows.count ||
          group.output->size == rows.countElements());
}

void Fusion::holdRows(Group &group, const LineLayout &rows) {
  if (group.elements)
    return;
  group.kind = WorkKind::RowPipeline;
  group.rows = rows;
  group.elements = group.output->size == rows.count
                       ? addDomain(group, Domain::Other, rows.countElements())
                       : group.output;
}

/// Whether each element of the domain reads the one value of its own row.
bool Fusion::isRowAccess(const Access &access, const LineLayout &rows) {
  Domain *domain = access.domain;
  Group &group = *domain->group;
  return access.isExact && canHoldRows(group, rows) &&
         (domain == group.output || domain == group.elements) &&
         access.index == (domain->size == rows.count
                              ? domain->position
                              : rows.getLine(space, domain->position));
}

/// The tensor that the lines are mostly computed from.
static Value findSource(const Lines &lines) {
  Value source = lines.inputs[0];
  for (int step = 0; step < kMostStepsToSource; ++step) {
    auto op = source.getDefiningOp<ElementwiseOpInterface>();
    if (!op)
      break;
    auto operands = op->getOperands();
    auto whole = llvm::find_if(operands, [](Value operand) {
      return !isa_and_present<BroadcastInDimOp, ConstantOp, IotaOp>(
          operand.getDefiningOp());
    });
    if (whole == operands.end())
      break;
    source = *whole;
  }
  return source;
}

StringRef Fusion::attachReduce(ReduceOp reduce, ArrayRef<Access> reads,
                               bool isStored) {
  Group &group = *reads[0].domain->group;
  Lines lines(reduce);
  // The operands of a concatenate get blocks, and so registers, of their own.
  size_t results = reduce->getNumResults();
  size_t beside = group.elements ? group.reductions
                                 : group.reduced.lookup(reads[0].domain).second;
  if ((beside > 0 && beside + results > kMostReductions) ||
      (group.reductions > 0 &&
       group.reductions + results > kMostReductionsOfWork))
    return "its reader's kernel is at its limit of reductions";
  Domain *inputs = nullptr;
  if (!isLongLoneRow(lines, target.gpu) &&
      llvm::all_of(
          reads,
          [&](const Access &read) { return isRowAccess(read, lines); }) &&
      (group.kind != WorkKind::Ffn ||
       (!isStored && getIdentity(reduce.getBody())))) {
    holdRows(group, lines);
    inputs = group.elements;
    group.revisitsRows |=
        inputs == group.output || llvm::any_of(reads, [&](const Access &read) {
          return read.domain == inputs;
        });
  } else {
    const Access &first = reads[0];
    auto isFirst = [&](const Access &read) {
      return read.domain == first.domain && read.index == first.index &&
             read.isExact;
    };
    // A group that has only held its columns in case gives that up.
    bool takesReductions = group.kind == WorkKind::Elementwise ||
                           group.kind == WorkKind::Reduction ||
                           (group.kind == WorkKind::RowPipeline &&
                            !group.revisitsRows && !group.rows.areRows());
    if (!llvm::all_of(reads, isFirst) || first.domain->size != lines.count ||
        first.domain->role != Domain::Output)
      return kAcrossBlocks;
    auto [length, count] = group.reduced.lookup(first.domain);
    if (!takesReductions || (isStored && first.domain != group.output) ||
        (count > 0 && length != lines.length))
      return "its reader's kernel walks its elements in another way";
    group.kind = WorkKind::Reduction;
    group.elements = nullptr;
    inputs = addDomain(group, Domain::Other, lines.countElements());
  }
  group.reduced[reads[0].domain] = {lines.length, beside + results};
  group.reductions += results;
  reducers[{findSource(lines), lines.count}] = {reduce, &group};
  for (Value input : lines.inputs)
    readAll(input, inputs);
  for (Value init : reduce.getInitValues())
    readAll(init, addDomain(group, Domain::Other, 1));
  return "";
}

StringRef Fusion::attachScan(ScanOp scan, ArrayRef<Access> reads) {
  Group &group = *reads[0].domain->group;
  if (group.kind != WorkKind::Elementwise ||
      !llvm::all_of(reads, [&](const Access &read) {
        return read.domain == group.output &&
               isIdentity(read, scan.getResult(0));
      }))
    return kAcrossBlocks;
  group.kind = WorkKind::Scan;
  Domain *inputs = addDomain(group, Domain::Other, group.output->size);
  for (Value input : scan.getInputs())
    readAll(input, inputs);
  return "";
}

StringRef Fusion::attach(Operation *hero, ArrayRef<Access> reads,
                         bool isStored) {
  StringRef refusal =
      TypeSwitch<Operation *, StringRef>(hero)
          .Case([&](ReduceOp reduce) {
            return attachReduce(reduce, reads, isStored);
          })
          .Case([&](ScanOp scan) { return attachScan(scan, reads); })
          .Default(StringRef(kAcrossBlocks));
  if (refusal.empty())
    reads[0].domain->group->ops.insert(hero);
  return refusal;
}

/// Joins a group that reduces the same source along the same dimensions, and
/// runs before anything needs the results.
bool Fusion::joinSibling(ReduceOp reduce, ArrayRef<Access> reads) {
  Lines lines(reduce);
  auto [sibling, host] = reducers.lookup({findSource(lines), lines.count});
  if (!host || !host->output || Lines(sibling).along != lines.along ||
      !hasRoom(*host, reduce) ||
      host->outputs.size() + reduce->getNumResults() > kMostOutputsOfWork ||
      (!reads.empty() && findEarliestGroup(reads).position <= host->position))
    return false;
  SmallVector<Value> needed = findNeededResults(reduce);
  if (llvm::any_of(needed, [&](Value result) {
        return deadlines.lookup_or(result, INT64_MAX) <= host->position;
      }))
    return false;
  Domain *output = host->output;
  Access own{output,
             output->size == lines.countElements()
                 ? lines.getLine(space, output->position)
                 : output->position,
             static_cast<double>(lines.count)};
  if (!attach(reduce, own, /*isStored=*/true).empty())
    return false;
  host->outputs.insert_range(needed);
  log.add(reduce, "output", true,
          "it reduces what another reduction's kernel reads");
  return true;
}

/// A hero joins its first reader, which also stores it if others need it.
void Fusion::visitHero(Operation *op) {
  Accesses reads;
  for (Value result : op->getResults())
    reads.append(accesses[result]);
  if (!reads.empty()) {
    Group &reader = findEarliestGroup(reads);
    auto stored = llvm::filter_to_vector(op->getResults(), [&](Value result) {
      return deadlines.contains(result) ||
             filterByGroup(accesses[result], reader).size() <
                 accesses[result].size();
    });
    bool canStore = llvm::all_of(stored, [&](Value result) {
      return reader.output &&
             reader.position < deadlines.lookup_or(result, INT64_MAX);
    });
    StringRef refusal =
        hasRoom(reader, op) && canStore
            ? attach(op, filterByGroup(reads, reader), !stored.empty())
            : "its first reader's kernel has no room for it";
    log.add(op, "producer", refusal.empty(),
            refusal.empty()
                ? "each result is read only by the block that computes it"
                : refusal);
    if (refusal.empty()) {
      reader.outputs.insert_range(stored);
      return;
    }
  }

  if (auto reduce = dyn_cast<ReduceOp>(op);
      reduce && joinSibling(reduce, reads))
    return;
  Access whole = startGroup(op);
  Group &group = *whole.domain->group;
  if (attach(op, whole, /*isStored=*/true).empty())
    return;
  // One stage of a split, written by hand.
  group.kind = isa<ReduceChunksOp>(op) ? WorkKind::Reduction : WorkKind::Scan;
  group.output = nullptr;
  group.ops.insert(op);
  for (Value operand : op->getOperands())
    readAll(operand, addDomain(group, Domain::Other, countElements(operand)));
}

void Fusion::visitUpdate(Operation *op) {
  ValueRange destinations = op->getOperands().take_front(op->getNumResults());
  Group &group = addGroup(WorkKind::Scatter, op);
  group.update = op;
  group.ops.insert(op);
  group.outputs.insert_range(op->getResults());
  if (llvm::any_of(op->getResults(),
                   [&](Value result) { return !accesses[result].empty(); }))
    log.add(op, "producer", false, kAcrossBlocks);
  for (Value destination : destinations)
    requireInMemory(destination, group.position);
  for (Value operand : op->getOperands().drop_front(destinations.size()))
    readAll(operand, addDomain(group, Domain::Other, countElements(operand)));
}
