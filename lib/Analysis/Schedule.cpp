//===- Schedule.cpp - Candidates for the memory-bound kinds ---------------===//

#include "Accy/Analysis/Schedule.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// The registers that one thread fills with its share of a row, or with loads.
static constexpr int64_t kMostHeldWords = 64;
/// What the warps of a row pipeline may hand each other.
static constexpr int64_t kMostPublishedBytes = 40960;
/// How long one load takes when nothing hides it.
static constexpr double kLatencySeconds = 4e-7;
/// A split's parts are multiples of this, which keeps their vectors aligned.
static constexpr int64_t kSplitGranule = 64;

DictionaryAttr Schedule::getAttribute(MLIRContext *context) const {
  Builder builder(context);
  NamedAttrList fields;
  for (auto [name, value] :
       std::initializer_list<std::pair<StringRef, int64_t>>{
           {"version", kScheduleVersion},
           {"threads", threads},
           {"vector", vector},
           {"unroll", unroll},
           {"lanes", lanes},
           {"splits", splits},
           {"atomic", atomic},
           {"tile_m", tileM},
           {"tile_n", tileN},
           {"tile_k", tileK},
           {"warps_n", warpsN},
           {"stages", stages},
           {"chunk_bytes", chunkBytes},
           {"resident_a", residentA},
           {"pair", pair},
           {"warpgroups", warpgroups},
           {"persistent", persistent}})
    if (value != 0)
      fields.set(name, builder.getI64IntegerAttr(value));
  return fields.getDictionary(context);
}

int64_t accy::getSplitSize(int64_t length, int64_t splits) {
  return divideCeilSigned(length, splits * kSplitGranule) * kSplitGranule;
}

static int64_t roundUpToPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(value, 1)));
}

/// The registers for one element of the tensor, if it has at least `size`.
static int64_t countWords(Value tensor, int64_t size) {
  if (countElements(tensor) < size ||
      isa_and_present<BroadcastInDimOp, ConstantOp, IotaOp>(
          tensor.getDefiningOp()))
    return 0;
  return divideCeilSigned<int64_t>(getElementBytes(tensor.getType()), 4);
}

/// The most registers, for each element of a row, that outlive a reduction.
static int64_t countHeldWords(WorkOp work, int64_t size) {
  DenseSet<Value> live;
  DenseMap<Value, Operation *> firstUsers;
  Block &body = work.getBody().front();
  for (Operation &op : body)
    for (Value operand : op.getOperands())
      firstUsers.try_emplace(operand, &op);
  int64_t words = 0, most = 1;
  for (Operation &op : llvm::reverse(body)) {
    if (isHero(&op))
      most = std::max(most, words);
    for (Value result : op.getResults())
      words -= live.erase(result) ? countWords(result, size) : 0;
    for (Value operand : op.getOperands())
      words += live.insert(operand).second ? countWords(operand, size) : 0;
    // An input is loaded when it is first needed.
    for (Value operand : op.getOperands())
      if (isa<BlockArgument>(operand) && firstUsers[operand] == &op &&
          live.erase(operand))
        words -= countWords(operand, size);
  }
  return most;
}

namespace {
class Lister {
public:
  Lister(WorkOp work, Target target) : work(work), target(target) {
    for (Value tensor : work.getBody().getArguments())
      bytes += static_cast<double>(countBytes(tensor));
  }

  Candidates candidates;

  void operator()(const ElementwiseShape &shape);
  void operator()(const TransposeShape &shape);
  void operator()(const ReductionShape &shape);
  void operator()(const RowShape &shape);
  void operator()(const ScanShape &shape);
  void operator()(const UpdateShape &shape);
  void operator()(const Product &product) {
    candidates = getDotCandidates(product, target);
  }
  void operator()(const FfnShape &shape) {
    candidates = getFfnCandidates(shape.ffn, target);
  }
  void operator()(const Attention &attention) {
    candidates = getAttentionCandidates(attention, target);
  }

private:
  /// A roofline with a latency floor: the traffic at full bandwidth, or as many
  /// latencies as there are `trips` in each wave of threads.
  double estimate(const Schedule &schedule, int64_t threads, int64_t trips,
                  double traffic) const {
    const Gpu &gpu = target.gpu;
    int64_t blocks = divideCeilSigned(threads, schedule.threads);
    int64_t resident = gpu.multiprocessors * gpu.threadsPerMultiprocessor;
    // A third of the multiprocessors can saturate the memory.
    double share = std::min(1.0, 3.0 * static_cast<double>(blocks) /
                                     static_cast<double>(gpu.multiprocessors));
    double moving = traffic * bytes / (gpu.memoryBytesPerSecond * share);
    double waiting =
        kLatencySeconds *
        static_cast<double>(trips * divideCeilSigned(threads, resident));
    return kLaunchSeconds + std::max(moving, waiting) +
           0.1 * std::min(moving, waiting);
  }

  void add(const Schedule &schedule, double seconds) {
    if (llvm::none_of(candidates, [&](const Candidate &other) {
          return other.schedule == schedule;
        }))
      candidates.push_back({schedule, seconds});
  }

  /// The counts of parts worth trying, if `threads` do not fill the GPU.
  SmallVector<int64_t> getSplits(int64_t threads, int64_t length,
                                 int64_t leastPart, int64_t mostParts) const {
    int64_t wanted = target.gpu.multiprocessors * 1024 / threads;
    int64_t most = std::min(
        {wanted, length / std::max(leastPart, kSplitGranule), mostParts});
    SmallVector<int64_t> splits;
    for (int64_t count : {most, most / 4})
      if (count > 1)
        splits.push_back(divideCeilSigned(length, getSplitSize(length, count)));
    return splits;
  }

  WorkOp work;
  Target target;
  double bytes = 0;
};
} // namespace

/// Lanes along a line beyond a warp cost a trip through shared memory, and each
/// doubling costs a shuffle for every vector that the lanes hold.
static double getCombiningPenalty(int64_t lanes, int64_t vectorsPerLane) {
  return 1 + 0.02 * (llvm::Log2_64(lanes) + (lanes > kWarpSize ? 4 : 0)) /
                 static_cast<double>(vectorsPerLane);
}

/// Lanes that read less than a sector, or a whole line, at once waste the rest.
static double getScatterPenalty(int64_t runBytes, int64_t availableBytes) {
  int64_t wanted = std::min(availableBytes, kCacheLineBytes);
  return runBytes >= wanted
             ? 1
             : std::max(1.1, kSectorBytes / static_cast<double>(runBytes));
}

/// The same for a block whose `lanes` share each line, and that has `beside`
/// such teams. Teams that read across lines are interleaved in each warp.
static double getGrainPenalty(Grain grain, int64_t lanes, int64_t beside,
                              int64_t vectorBytes, int64_t lineBytes,
                              int64_t acrossBytes) {
  double penalty =
      grain.across ? getScatterPenalty(beside * vectorBytes, acrossBytes) : 1;
  if (grain.across)
    lanes = std::clamp<int64_t>(kWarpSize / beside, 1, lanes);
  if (grain.along)
    penalty =
        std::max(penalty, getScatterPenalty(lanes * vectorBytes, lineBytes));
  return penalty;
}

/// A thread that reads both ways holds a square of vectors.
static int64_t getWidestVector(Grain grain, int64_t elementBytes) {
  int64_t vector = kVectorBytes / elementBytes;
  return grain.across ? std::min<int64_t>(vector, grain.along ? 4 : 8) : vector;
}

void Lister::operator()(const ElementwiseShape &shape) {
  int64_t vector =
      kVectorBytes / getNarrowestElementBytes(work, shape.size / 2);
  // A few elements are not worth a second copy of the body for the tail.
  if (shape.size < 1024)
    vector = std::gcd(vector, shape.size);
  int64_t vectors = shape.size / vector;
  for (auto [threads, unroll] : {std::pair(256, 1), std::pair(128, 2)}) {
    if (unroll * vector > 16 || (unroll > 1 && vectors < threads * unroll))
      continue;
    Schedule schedule{.threads = std::clamp<int64_t>(
                          roundUpToPowerOfTwo(vectors), kWarpSize, threads),
                      .vector = vector,
                      .unroll = unroll};
    // With one vector a thread, the memory is already saturated.
    add(schedule, estimate(schedule, vectors, 1, 1) * (1 + 0.01 * unroll));
  }
}

void Lister::operator()(const TransposeShape &shape) {
  int64_t size = shape.rows * shape.columns;
  int64_t elementBytes =
      shape.staged.empty() ? getNarrowestElementBytes(work, size / 2) : 1;
  for (const StagedTensor &staged : shape.staged)
    elementBytes =
        std::max(elementBytes, getElementBytes(staged.tensor.getType()));
  int64_t vector = std::gcd(std::min<int64_t>(kVectorBytes / elementBytes, 8),
                            shape.columns);
  if (shape.staged.empty()) {
    Schedule schedule{.threads = 128, .vector = vector};
    return add(schedule, estimate(schedule, size / (shape.run * vector), 1, 1));
  }
  vector = std::gcd(vector, shape.run);
  // A row of vectors spans the banks once.
  int64_t side = std::clamp<int64_t>(kCacheLineBytes / (vector * elementBytes),
                                     8, kWarpSize);
  Schedule schedule{.threads = std::min<int64_t>(side * side, 256),
                    .vector = vector,
                    .tileM = side * vector};
  add(schedule, estimate(schedule, size / vector, 1, 1));
}

void Lister::operator()(const ReductionShape &shape) {
  const ReductionShape::Section &section =
      *llvm::max_element(shape.sections, [](auto &lhs, auto &rhs) {
        return lhs.size * lhs.chunkSize < rhs.size * rhs.chunkSize;
      });
  int64_t vector = getWidestVector(section.grain, section.elementBytes);
  auto reduces = work.getBody().getOps<ReduceOp>();
  // Columns keep a vector of partial results for each reduction.
  if (section.grain.across &&
      llvm::count_if(llvm::make_pointer_range(work.getBody().front()), isHero) >
          2)
    vector = std::min<int64_t>(vector, 2);
  int64_t across = section.grain.across ? vector : 1,
          along = section.grain.along ? vector : 1;
  int64_t groups = divideCeilSigned(section.size, across),
          steps = divideCeilSigned(section.chunkSize, along);
  ReduceOp sole = llvm::hasSingleElement(reduces) ? *reduces.begin() : nullptr;
  bool mayAccumulate =
      sole && llvm::equal(work.getYieldedValues(), sole.getResults()) &&
      hasNativeAtomic(sole.getBody(), target.fastMath);

  int64_t words = 0;
  for (Value input : work.getInputArguments())
    words += countWords(input, section.size * section.chunkSize / 2);
  // Sections run in blocks of their own, and share no registers.
  words = std::max<int64_t>(1, words / std::ssize(shape.sections));
  int64_t unroll = static_cast<int64_t>(llvm::bit_floor<uint64_t>(
      std::clamp<int64_t>(kMostHeldWords / (words * across * along), 1, 4)));

  for (int64_t lanes : {1, 4, 8, 32, 256}) {
    Schedule schedule{.threads = 256,
                      .vector = vector,
                      .unroll = unroll,
                      .lanes = std::min(lanes, roundUpToPowerOfTwo(steps))};
    double penalty = getGrainPenalty(
        section.grain, schedule.lanes, schedule.threads / schedule.lanes,
        vector * section.elementBytes, section.chunkSize * section.elementBytes,
        section.size * section.elementBytes);
    auto addSplit = [&](int64_t splits, int64_t atomic, double more) {
      schedule.splits = splits > 1 ? splits : 0;
      schedule.atomic = atomic;
      int64_t perLane = divideCeilSigned(steps, splits * schedule.lanes);
      add(schedule,
          more + getCombiningPenalty(schedule.lanes, perLane) *
                     estimate(schedule, groups * splits * schedule.lanes,
                              divideCeilSigned(perLane, schedule.unroll),
                              penalty));
    };
    // A line is never left to one thread while the rest of its warp idles.
    if (groups * schedule.lanes < std::min(kWarpSize, groups * steps))
      continue;
    addSplit(1, 0, 0);
    if (reduces.empty())
      continue;
    int64_t leastPart = schedule.lanes * (section.grain.across ? 4 : vector);
    for (int64_t splits :
         getSplits(groups * schedule.lanes, section.length, leastPart, 1024)) {
      if (!shape.accumulated)
        addSplit(splits, 0, kLaunchSeconds + 2 * kLatencySeconds);
      if (shape.accumulated || mayAccumulate)
        addSplit(splits, 1,
                 kLaunchSeconds + kLatencySeconds +
                     5e-9 * static_cast<double>(splits));
    }
  }
}

/// The bytes of all the running results of one line.
static int64_t countStateBytes(const RowShape &shape) {
  int64_t bytes = 0;
  for (ArrayRef<ReduceOp> level : shape.levels)
    for (ReduceOp reduce : level)
      for (Type type : reduce.getResultTypes())
        bytes += getElementBytes(type) + !getIdentity(reduce.getBody());
  return bytes;
}

static int64_t chooseVector(const RowShape &shape, int64_t elementBytes) {
  int64_t vector = getWidestVector(shape.grain, elementBytes);
  if (shape.grain.along)
    vector = std::gcd(vector, shape.layout.getRunAlong());
  if (!shape.grain.across)
    return vector;
  // A thread keeps the results of each line that its vectors cross.
  while (vector > 1 && vector * countStateBytes(shape) > 2 * kMostHeldWords)
    vector /= 2;
  return std::gcd(vector, shape.layout.getRunAcross());
}

void Lister::operator()(const RowShape &shape) {
  const LineLayout &layout = shape.layout;
  int64_t elementBytes =
      getNarrowestElementBytes(work, layout.countElements() / 2);
  int64_t vector = chooseVector(shape, elementBytes);
  int64_t across = shape.grain.across ? vector : 1,
          along = shape.grain.along ? vector : 1;
  int64_t groups = layout.count / across, vectors = layout.length / along;
  int64_t words = countHeldWords(work, layout.countElements() / 2);

  auto addBlock = [&](int64_t lanes, int64_t threads) {
    int64_t perLane = divideCeilSigned(vectors, lanes), step = across * along;
    // A thread of a large block has only 64 registers.
    int64_t mostHeld = kMostHeldWords / std::max<int64_t>(threads / 256, 1);
    // Holding a line is worth up to twice the usual registers.
    bool holds = (perLane == 1 && threads <= 256) ||
                 (perLane * step * words <= 2 * mostHeld &&
                  perLane * step <= kMostHeldWords && perLane <= 16);
    int64_t beside = shape.grain.across ? threads / lanes : 1;
    int64_t published = threads / kWarpSize * std::min(beside, kWarpSize) *
                        across * countStateBytes(shape);
    if (threads > kMaxThreadsPerBlock || (!holds && threads < 256) ||
        groups * lanes < std::min(kWarpSize, groups * vectors) ||
        (lanes > 1 && published > kMostPublishedBytes))
      return;
    Schedule schedule{.threads = threads,
                      .vector = vector,
                      .unroll =
                          holds ? perLane : std::max<int64_t>(1, 8 / step),
                      .lanes = lanes};
    int64_t passes = holds ? 1 : static_cast<int64_t>(shape.levels.size()) + 1;
    double waste = getGrainPenalty(
        shape.grain, lanes, beside, vector * elementBytes,
        layout.length * elementBytes, layout.count * elementBytes);
    double idle = static_cast<double>(perLane * lanes) /
                  static_cast<double>(vectors) *
                  static_cast<double>(roundUp(groups, beside)) /
                  static_cast<double>(groups);
    double crowding = 1 + 0.003 * static_cast<double>(schedule.unroll * step);
    // No second block fits beside this one, to load while it computes.
    if (2 * threads * schedule.unroll * step >= kRegistersPerMultiprocessor)
      crowding *= 1.15;
    add(schedule,
        estimate(schedule, groups * lanes,
                 passes * divideCeilSigned(perLane, schedule.unroll),
                 (1 + 0.5 * static_cast<double>(passes - 1)) * waste) *
            getCombiningPenalty(lanes, perLane) * crowding *
            (0.9 + 0.1 * idle));
  };
  for (int64_t lanes = 1; lanes < 2 * vectors && lanes <= kMaxThreadsPerBlock;
       lanes *= 2) {
    for (int64_t width : {kCacheLineBytes, kSectorBytes, kVectorBytes}) {
      int64_t beside = std::clamp<int64_t>(width / (across * elementBytes), 1,
                                           roundUpToPowerOfTwo(groups));
      addBlock(lanes, std::max<int64_t>(
                          lanes * (shape.grain.across ? beside : 1), 128));
    }
  }
}

void Lister::operator()(const ScanShape &shape) {
  const Lines &lines = shape.lines;
  int64_t elementBytes =
      getNarrowestElementBytes(work, lines.count * lines.length / 2);
  bool columns = shape.grain.across;
  int64_t vector =
      std::min<int64_t>(getWidestVector(shape.grain, elementBytes), 8);
  // A sole line starts aligned, whatever its length.
  if (lines.count > 1 || lines.length < kWarpSize * vector)
    vector = std::gcd(vector, columns ? lines.getRunAcross() : lines.length);
  if (!columns && lines.chunks > 1)
    vector = std::gcd(vector, lines.chunkSize);
  int64_t groups = lines.chunks * lines.count / (columns ? vector : 1);
  int64_t steps =
      columns ? lines.chunkSize : divideCeilSigned(lines.chunkSize, vector);
  for (int64_t lanes : {1, 8, 32}) {
    Schedule schedule{.threads = 128,
                      .vector = vector,
                      .unroll = columns || vector == 1 ? 4 : 1,
                      .lanes = std::min(lanes, roundUpToPowerOfTwo(steps))};
    if (groups * schedule.lanes < std::min(kWarpSize, groups * steps))
      continue;
    double penalty =
        getGrainPenalty(shape.grain, schedule.lanes, kWarpSize / schedule.lanes,
                        vector * elementBytes, lines.chunkSize * elementBytes,
                        lines.getRunAcross() * elementBytes);
    auto addSplit = [&](int64_t splits) {
      schedule.splits = splits > 1 ? splits : 0;
      int64_t trips =
          divideCeilSigned(steps, splits * schedule.lanes * schedule.unroll);
      add(schedule,
          (splits > 1 ? 2 * (kLaunchSeconds + 2 * kLatencySeconds) : 0) +
              estimate(schedule, groups * splits * schedule.lanes, trips,
                       penalty * (splits > 1 ? 1.5 : 1)));
    };
    addSplit(1);
    if (isa<ScanOp>(lines.op))
      llvm::for_each(
          getSplits(groups * schedule.lanes, lines.length,
                    schedule.lanes * schedule.unroll * (columns ? 1 : vector),
                    4096),
          addSplit);
  }
}

/// The length of the runs that move whole from the updates to the destination,
/// and start at a multiple of that length in both.
static int64_t getUpdateRun(const UpdateShape &shape) {
  ArrayRef<int64_t> window = getSizes(shape.updates[0]),
                    whole = getSizes(shape.op->getResult(0));
  if (window.empty() || whole.empty() ||
      isa<LinkUpdatesOp, FoldUpdatesOp>(shape.op))
    return 1;
  auto scatter = dyn_cast<ScatterOp>(shape.op);
  if (!scatter)
    return window.back() == whole.back() ? whole.back() : 1;
  // Neighbouring threads' atomics are best on neighbouring elements.
  int64_t last = std::ssize(whole) - 1;
  bool isPlain =
      scatter.getUniqueIndices() &&
      llvm::is_contained(scatter.getUpdateWindowDims(),
                         std::ssize(window) - 1) &&
      !llvm::is_contained(scatter.getInsertedWindowDims(), last) &&
      !llvm::is_contained(scatter.getInputBatchingDims(), last) &&
      !llvm::is_contained(scatter.getScatterDimsToOperandDims(), last);
  return isPlain ? std::gcd(window.back(), whole.back()) : 1;
}

void Lister::operator()(const UpdateShape &shape) {
  int64_t size = countElements(shape.updates[0]);
  int64_t vector =
      std::gcd(kVectorBytes / getElementBytes(shape.updates[0].getType()),
               getUpdateRun(shape));
  Schedule schedule{.threads = std::clamp<int64_t>(
                        roundUpToPowerOfTwo(size / vector), kWarpSize, 256),
                    .vector = vector};
  add(schedule, estimate(schedule, size / vector, 2, 1));
}

Candidates accy::getCandidates(WorkOp work, const WorkShape &shape,
                               Target target) {
  Lister lister(work, target);
  std::visit(lister, shape);
  // Equal estimates keep their order.
  std::multimap<double, Candidate> ranked;
  for (const Candidate &candidate : lister.candidates)
    ranked.emplace(candidate.seconds, candidate);
  return llvm::to_vector_of<Candidate, 8>(llvm::make_second_range(ranked));
}

FailureOr<PlannedWork> accy::planWork(WorkOp work, Target target) {
  FailureOr<WorkShape> analyzed = analyzeWork(work);
  if (failed(analyzed))
    return failure();
  const WorkShape &shape = *analyzed;
  DictionaryAttr wanted = work.getScheduleAttr();
  const auto *reduction = std::get_if<ReductionShape>(&shape);
  Candidates candidates = getCandidates(work, shape, target);
  for (const Candidate &candidate : candidates)
    if (wanted ? candidate.schedule.getAttribute(work.getContext()) == wanted
               : !candidate.schedule.splits ||
                     (reduction && reduction->accumulated))
      return PlannedWork{shape, candidate.schedule};

  InFlightDiagnostic error = emitError(work.getLoc());
  if (candidates.empty())
    return error << "no schedule of this " << stringifyWorkKind(work.getKind())
                 << " fits the limits of " << target.gpu.name;
  error << "the schedule is none of this work's candidates on "
        << target.gpu.name;
  for (const Candidate &candidate : candidates)
    error.attachNote() << "candidate "
                       << candidate.schedule.getAttribute(work.getContext());
  return error;
}
