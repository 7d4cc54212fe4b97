//===- Graph.cpp - Records a run as a CUDA graph --------------------------===//

#include "Call.h"

#include <algorithm>

using namespace accy::runtime;

static constexpr std::string_view kRecord = "record a graph";

Status Executable::record(const Call &call, CUstream stream,
                          Graph &graph) const {
  constexpr size_t kMaxNodes = 1 << 20;
  const Driver &driver = device->getDriver();
  Parameters parameters;
  graph.planLaunches = kernels.size();
  graph.symbols.assign(call.values.begin(),
                       call.values.begin() + std::ssize(plan.symbols));
  auto launch = [&](size_t index) -> Status {
    if (LaunchTable::isSkipped(table->getLaunch(index), call.values))
      return {};
    if (graph.nodes.size() == kMaxNodes)
      return makeError("the graph is past the limit of 2^20 launches");
    // The query below fails on a graph's edges that allow an overlap.
    ACCY_TRY(enqueue(index, call, parameters, stream, /*mayOverlap=*/false));
    // The next node would depend on just the one that this launch has become.
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUgraphNode *last = nullptr;
    size_t count = 0;
    ACCY_TRY(driver.check(driver.cuStreamGetCaptureInfo_v2(
                              stream, &status, nullptr, nullptr, &last, &count),
                          kRecord));
    graph.nodes.push_back(
        {count == 1 ? *last : nullptr, index, parameters.addresses});
    return {};
  };
  return plan.follow({.launch = launch, .symbols = graph.symbols});
}

Result<Graph> Executable::capture(const Bindings &bindings) const {
  Call call{bindings};
  ACCY_TRY(begin(call));
  if (plan.waits())
    return makeError(kWaits);
  const Driver &driver = device->getDriver();
  Result<Owned<CUstream>> stream = device->createStream();
  ACCY_TRY(stream);
  // The global mode would make other threads' calls fail meanwhile.
  ACCY_TRY(device->call(kRecord, driver.cuStreamBeginCapture, stream->get(),
                        CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  Graph graph(*device);
  Status recorded = device->enter(
      kRecord, [&] { return record(call, stream->get(), graph); });
  CUgraph handle = nullptr;
  Status ended =
      device->call(kRecord, driver.cuStreamEndCapture, stream->get(), &handle);
  graph.recording = Owned(*device, handle, driver.cuGraphDestroy);
  ACCY_TRY(recorded);
  ACCY_TRY(ended);
  CUgraphExec instance = nullptr;
  ACCY_TRY(device->call(kRecord, driver.cuGraphInstantiateWithFlags, &instance,
                        handle, 0));
  graph.instance = Owned(*device, instance, driver.cuGraphExecDestroy);
  return graph;
}

Status Executable::rebind(Graph &graph, const Bindings &bindings) const {
  constexpr std::string_view kAction = "give a graph other buffers";
  Call call{bindings};
  ACCY_TRY(begin(call));
  if (graph.device != device.get() || graph.planLaunches != kernels.size())
    return makeError("the graph is of another executable");
  if (!std::ranges::equal(graph.symbols,
                          call.values.first(plan.symbols.size())))
    return makeError("the graph was recorded at other sizes");
  const Driver &driver = device->getDriver();
  return device->enter(kAction, [&]() -> Status {
    Parameters parameters;
    for (Graph::Node &node : graph.nodes) {
      size_t i = node.launch;
      locateAll(i, call, parameters);
      if (node.addresses == parameters.addresses)
        continue;
      if (!driver.cuGraphExecKernelNodeSetParams)
        return makeError("the NVIDIA driver is too old to ", kAction);
      ACCY_TRY(encodeMaps(i, call, parameters));
      CUlaunchConfig config = configure(i, call);
      CUDA_KERNEL_NODE_PARAMS changed = {
          .func = kernels[i].function,
          .gridDimX = config.gridDimX,
          .gridDimY = config.gridDimY,
          .gridDimZ = config.gridDimZ,
          .blockDimX = config.blockDimX,
          .blockDimY = config.blockDimY,
          .blockDimZ = config.blockDimZ,
          .sharedMemBytes = config.sharedMemBytes,
          .kernelParams = parameters.values.data()};
      ACCY_TRY(driver.check(driver.cuGraphExecKernelNodeSetParams(
                                graph.instance.get(), node.handle, &changed),
                            kAction));
      node.addresses = parameters.addresses;
    }
    return {};
  });
}

Status Graph::launch(CUstream stream) const {
  return device->call("launch a graph", device->getDriver().cuGraphLaunch,
                      instance.get(), stream);
}
