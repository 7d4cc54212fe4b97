//===- Program.cpp - Runs an artifact on buffers wherever they lie --------===//

#include "Program.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace accy::python;
using namespace accy::runtime;

/// An argument on the host that is no larger goes by value, with no wait.
static constexpr int64_t kMostBytesByValue = 16;
static constexpr size_t kMostGraphs = 64;

namespace {

/// What kernels would do to a range of the GPU's memory, if they used it where
/// it lies.
struct Access {
  enum Kind : uint8_t {
    Read,
    /// Of an argument that a result aliases.
    Update,
    /// The same, where that result is also wanted.
    UpdateAtHome,
    Write,
  };

  uintptr_t start, end;
  Kind kind;
  /// The arguments, and then the results.
  size_t slot;

  auto operator<=>(const Access &) const = default;
};

/// Gives one run the dense, aligned and disjoint device memory that kernels
/// need, by copies through scratch where the caller's will not do.
class Stage {
public:
  /// There is no `gpu` for the simulator.
  Stage(const Executable &executable, Gpu *gpu, Run &run)
      : executable(executable), plan(executable.getPlan()), sizes(*run.sizes),
        driver(executable.getDevice().getDriver()), gpu(gpu), run(run),
        isStaged(run.arguments.size() + run.results.size()),
        isUpdated(run.arguments.size()) {}
  ~Stage() {
    // In reverse, so that the next run gets the same addresses from the pool.
    while (!scratch.empty())
      scratch.pop_back();
  }

  void execute();

private:
  void check(CUresult code, std::string_view action) const {
    if (code != CUDA_SUCCESS)
      take(driver.check(code, action));
  }
  void chooseWhatIsStaged();
  void separate(std::span<const Access> overlapping);
  CUdeviceptr allocate(int64_t bytes);
  Bindings bind();
  void forEachBlock(const auto &visit) const;
  void awaitEarlierWork();
  void copyIn(size_t argument);
  void copyOut(size_t result);
  void launch(const Bindings &bindings);
  void finish();

  const Executable &executable;
  const Plan &plan;
  const Sizes &sizes;
  const Driver &driver;
  Gpu *gpu;
  Run &run;
  CUgraph capture = nullptr;
  bool waits = false;
  std::vector<bool> isStaged, isUpdated;
  /// Where the kernels find each argument and result.
  std::vector<CUdeviceptr> arguments, results;
  std::vector<BlockPtr> scratch;
  /// The simulator checks bounds, so its buffers are exact and fresh.
  std::vector<Owned<CUdeviceptr>> simulatedScratch;
};

} // namespace

/// Python may drop a module or a graph at any time, even while a caller records
/// a graph, which the driver allows only to a relaxed thread.
template <typename T>
static std::shared_ptr<T> share(const Driver &driver, T resource) {
  return {new T(std::move(resource)), [&driver](T *dropped) {
            CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
            driver.cuThreadExchangeStreamCaptureMode(&mode);
            delete dropped;
            driver.cuThreadExchangeStreamCaptureMode(&mode);
          }};
}

/// One buffer of an overlapping group may be written where it lies.
void Stage::separate(std::span<const Access> overlapping) {
  auto find = [&](Access::Kind kind) {
    return std::ranges::find(overlapping, kind, &Access::kind);
  };
  auto inPlace = find(Access::UpdateAtHome);
  if (inPlace == overlapping.end() && find(Access::Write) == overlapping.end())
    inPlace = find(Access::Update);
  for (auto access = overlapping.begin(); access != overlapping.end(); ++access)
    if (inPlace == overlapping.end() ? access->kind != Access::Read
                                     : access != inPlace)
      isStaged[access->slot] = true;
}

void Stage::chooseWhatIsStaged() {
  size_t count = run.arguments.size();
  std::vector<bool> isAtHome(count);
  std::vector<Access> accesses;
  accesses.reserve(isStaged.size());
  auto add = [&](size_t slot, const Buffer &buffer, int64_t bytes,
                 Access::Kind kind) {
    if (bytes > 0 && !buffer.isOnHost)
      accesses.push_back({buffer.address, buffer.address + bytes, kind, slot});
  };
  auto isUsable = [](const Buffer &buffer) {
    return !buffer.isOnHost && buffer.address % kBufferAlignment == 0;
  };
  for (size_t i = 0; i < run.results.size(); ++i) {
    std::optional<size_t> alias = plan.results[i].aliases;
    int64_t bytes = sizes.getResultBytes(i);
    const Buffer &result = run.results[i];
    waits |= result.isOnHost && bytes > 0;
    isStaged[count + i] = !isUsable(result);
    if (alias)
      isUpdated[*alias] = true;
    if (alias && isUsable(result) && !run.arguments[*alias].isOnHost &&
        result.address == run.arguments[*alias].address)
      isAtHome[*alias] = true;
    else if (i >= run.numFresh)
      add(count + i, result, bytes, Access::Write);
  }
  for (size_t i = 0; i < count; ++i) {
    const Buffer &argument = run.arguments[i];
    int64_t bytes = sizes.getArgumentBytes(i);
    waits |= argument.isOnHost && bytes > kMostBytesByValue;
    isStaged[i] = !isUsable(argument) || (isUpdated[i] && argument.isReadOnly);
    add(i, argument, bytes,
        isStaged[i] || !isUpdated[i] ? Access::Read
        : isAtHome[i]                ? Access::UpdateAtHome
                                     : Access::Update);
  }

  if (std::ranges::count(accesses, Access::Read, &Access::kind) ==
      std::ssize(accesses))
    return;
  std::ranges::sort(accesses);
  for (size_t first = 0, last = 0; first < accesses.size(); first = last) {
    uintptr_t end = accesses[first].end;
    for (++last; last < accesses.size() && accesses[last].start < end; ++last)
      end = std::max(end, accesses[last].end);
    if (last - first > 1)
      separate(std::span(accesses).subspan(first, last - first));
  }
}

CUdeviceptr Stage::allocate(int64_t bytes) {
  if (bytes == 0)
    return 0;
  if (!gpu)
    return simulatedScratch
        .emplace_back(take(executable.getDevice().allocate(bytes)))
        .get();
  // A graph may run on any stream.
  scratch.push_back(gpu->pool->take(
      bytes, capture ? std::nullopt : std::optional(run.stream)));
  return scratch.back()->address;
}

Bindings Stage::bind() {
  CUdeviceptr arena = run.arena ? run.arena : allocate(sizes.getArenaBytes());
  size_t count = run.arguments.size();
  arguments.resize(count);
  results.resize(run.results.size());
  for (size_t i = 0; i < count; ++i)
    arguments[i] = isStaged[i] ? allocate(sizes.getArgumentBytes(i))
                               : run.arguments[i].address;
  for (size_t i = 0; i < results.size(); ++i) {
    std::optional<size_t> alias = plan.results[i].aliases;
    results[i] = alias                 ? arguments[*alias]
                 : isStaged[count + i] ? allocate(sizes.getResultBytes(i))
                                       : run.results[i].address;
  }
  return {arguments, results, arena, &sizes};
}

/// Gives `visit` each block of the run, and whether it is written.
void Stage::forEachBlock(const auto &visit) const {
  for (size_t i = 0; i < run.arguments.size(); ++i)
    if (const BlockPtr &block = run.arguments[i].block)
      visit(block, isUpdated[i]);
  for (const Buffer &result : run.results)
    if (result.block)
      visit(result.block, true);
  for (const BlockPtr &block : scratch)
    visit(block, true);
}

void Stage::awaitEarlierWork() {
  std::vector<FencePtr> fences;
  for (CUstream producer : run.producers)
    // A caller that records a graph orders its streams itself.
    if (producer != run.stream && !capture)
      fences.push_back(gpu->mark(producer));
  forEachBlock([&](const BlockPtr &block, bool isWrite) {
    block->findFences(isWrite, fences);
  });
  std::ranges::sort(fences);
  fences.erase(std::ranges::unique(fences).begin(), fences.end());
  for (const FencePtr &fence : fences) {
    // A graph cannot depend on work outside it.
    if (capture)
      gpu->wait(*fence);
    else
      gpu->order(run.stream, *fence);
  }
}

void Stage::copyIn(size_t argument) {
  constexpr std::string_view kAction = "copy an argument";
  const Buffer &from = run.arguments[argument];
  CUdeviceptr to = arguments[argument];
  int64_t bytes = sizes.getArgumentBytes(argument);
  const auto *host = std::bit_cast<const void *>(from.address);
  if (bytes == 0)
    return;
  if (!from.isOnHost) {
    check(driver.cuMemcpyDtoDAsync(to, from.address, bytes, run.stream),
          kAction);
  } else if (waits) {
    check(driver.cuMemcpyHtoDAsync(to, host, bytes, run.stream), kAction);
  } else {
    std::array<unsigned, kMostBytesByValue / 4> words = {};
    std::memcpy(words.data(), host, bytes);
    for (int64_t at = 0; at < bytes; at += 4)
      check(driver.cuMemsetD32Async(to + at, words[at / 4], 1, run.stream),
            kAction);
  }
}

void Stage::copyOut(size_t result) {
  constexpr std::string_view kAction = "copy a result";
  const Buffer &to = run.results[result];
  CUdeviceptr from = results[result];
  if (!to.isOnHost && to.address == from)
    return;
  int64_t bytes = sizes.getResultBytes(result);
  if (bytes > 0 && to.isOnHost)
    check(driver.cuMemcpyDtoHAsync(std::bit_cast<void *>(to.address), from,
                                   bytes, run.stream),
          kAction);
  else if (bytes > 0)
    check(driver.cuMemcpyDtoDAsync(to.address, from, bytes, run.stream),
          kAction);
}

void Stage::launch(const Bindings &bindings) {
  if (run.seconds) {
    *run.seconds = take(executable.time(bindings, run.stream)).count();
    return;
  }
  if (!run.replay || !gpu || capture || plan.launches.empty()) {
    take(executable.launch(bindings, run.stream));
    return;
  }
  std::scoped_lock lock(run.replay->mutex);
  auto &graphs = run.replay->graphs;
  std::vector symbols(sizes.getSymbols().begin(), sizes.getSymbols().end());
  // Sizes that never repeat would be recorded without end.
  if (graphs.size() == kMostGraphs && !graphs.contains(symbols)) {
    take(executable.launch(bindings, run.stream));
    return;
  }
  std::shared_ptr<Graph> &graph = graphs[std::move(symbols)];
  if (graph)
    take(executable.rebind(*graph, bindings));
  else
    graph = share(driver, take(executable.capture(bindings)));
  run.kept.push_back(graph);
  take(graph->launch(run.stream));
}

/// Whatever was put on the stream must keep its memory, also after an error.
void Stage::finish() {
  if (waits || !gpu) {
    check(driver.cuStreamSynchronize(run.stream), "run the program");
    return;
  }
  FencePtr fence = capture ? nullptr : gpu->mark(run.stream);
  forEachBlock([&](const BlockPtr &block, bool isWrite) {
    if (fence)
      block->noteUse(fence, isWrite);
    // The pool may hand on a block at once, since it knows the block's fences.
    if (!fence || block->owner)
      run.kept.push_back(block);
  });
  if (fence)
    gpu->keepUntil(std::move(fence), std::move(run.kept));
  else
    gpu->keepWith(capture, std::move(run.kept));
}

void Stage::execute() {
  chooseWhatIsStaged();
  capture = gpu ? gpu->findCapture(run.stream) : nullptr;
  if (capture && waits)
    throw std::invalid_argument(
        "the stream records a CUDA graph, so the results must be on the GPU, "
        "and so must all arguments of more than 16 bytes");
  Bindings bindings = bind();
  try {
    if (gpu)
      awaitEarlierWork();
    for (size_t i = 0; i < arguments.size(); ++i)
      if (isStaged[i])
        copyIn(i);
    launch(bindings);
    for (size_t i = 0; i < results.size(); ++i)
      copyOut(i);
  } catch (const Failure &) {
    finish();
    throw;
  }
  finish();
}

Program::Program(ArtifactPtr artifact, std::optional<int> ordinal,
                 const Program *sibling)
    : artifact(std::move(artifact)) {
  if (!getPlan().isSymbolic())
    staticSizes = take(this->artifact->solver.solve({}));
  if (!ordinal)
    return;
  gpu = &Gpu::get(*ordinal);
  Scope scope(*gpu->device);
  const auto &[whole, plan, solver] = *this->artifact;
  executable =
      share(gpu->driver,
            take(sibling ? sibling->executable->loadBeside(*whole, plan.entry)
                         : Executable::load(gpu->device, *whole, plan.entry)));
}

void Program::run(Run run) const {
  if (staticSizes)
    run.sizes = &*staticSizes;
  if (!run.sizes)
    throw Failure("Error",
                  "the program has dynamic sizes, but the call gives none");
  if (!gpu) {
    run.stream = nullptr;
    simulate(artifact, [&](const Executable &simulated) {
      Scope scope(simulated.getDevice());
      Stage(simulated, nullptr, run).execute();
    });
    return;
  }
  Scope scope(*gpu->device);
  run.kept.push_back(executable);
  Stage(*executable, gpu, run).execute();
  gpu->collect();
}
