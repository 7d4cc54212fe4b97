//===- Runtime.cpp - The C API that loads and launches artifacts ----------===//

#include "Handles.h"

#include "Accy/Runtime/Executable.h"
#include "Accy/Runtime/SimulatedDriver.h"
#include "Accy/Version.h"

#include <numeric>

using namespace accy::runtime;
using accy::capi::unwrap;
using accy::capi::wrap;

struct AccySizes {
  Sizes sizes;
  size_t numArguments, numResults;
};

struct AccyDevice {
  std::shared_ptr<const Device> device;
};

struct AccyExecutable {
  std::shared_ptr<const Executable> executable;
  std::weak_ptr<const Artifact> source;
};

struct AccyGraph {
  std::shared_ptr<const Executable> executable;
  Graph graph;
};

/// Runs `body`, which gives a Status, and lets no exception out.
static AccyError *guard(const auto &body) {
  try {
    Status status = body();
    return status ? nullptr : new AccyError{status.error()};
  } catch (const std::bad_alloc &) {
    return accy::capi::makeError("past the limit of the host's memory");
  } catch (const std::exception &error) {
    return accy::capi::makeError(error.what());
  }
}

const char *accyGetVersion() { return ACCY_VERSION; }

const char *accyErrorGetMessage(const AccyError *error) {
  return error->error.message.c_str();
}

bool accyErrorIsFault(const AccyError *error) {
  return error->error.kind == Error::Kind::Fault;
}

void accyErrorDestroy(AccyError *error) { delete error; }

//===----------------------------------------------------------------------===//
// Artifacts
//===----------------------------------------------------------------------===//

AccyError *accyArtifactCreate(AccyArtifactFiles files,
                              AccyArtifact **artifact) {
  return guard([&]() -> Status {
    Result<Plan> plan = parsePlan(unwrap(files.plan));
    ACCY_TRY(plan);
    Artifact contents{std::move(*plan), std::string(unwrap(files.ptx)),
                      std::string(unwrap(files.constants))};
    ACCY_TRY(verifyArtifact(contents));
    *artifact = new AccyArtifact(std::move(contents),
                                 std::string(unwrap(files.report)));
    return {};
  });
}

AccyError *accyArtifactRead(const char *folder, AccyArtifact **artifact) {
  return guard([&]() -> Status {
    std::string report;
    Result<Artifact> contents = readArtifact(folder, report);
    ACCY_TRY(contents);
    *artifact = new AccyArtifact(std::move(*contents), std::move(report));
    return {};
  });
}

AccyError *accyArtifactWrite(const AccyArtifact *artifact, const char *folder) {
  return guard([&] {
    if (artifact->build == 0)
      return writeArtifact(folder, *artifact->contents, artifact->report);
    // Whoever reads the folder gets its first entry.
    Artifact turned = *artifact->contents;
    std::vector<size_t> order(turned.countBuilds());
    std::iota(order.begin(), order.end(), 0);
    std::erase(order, artifact->build);
    order.insert(order.begin(), artifact->build);
    std::string report = artifact->report;
    turned.keepBuilds(order, report);
    return writeArtifact(folder, turned, report);
  });
}

void accyArtifactDestroy(AccyArtifact *artifact) { delete artifact; }

AccyArtifactFiles accyArtifactGetFiles(const AccyArtifact *artifact) {
  const Artifact &contents = *artifact->contents;
  size_t build = artifact->build;
  return {
      wrap(artifact->plan), wrap(contents.getBuild(build).ptx),
      wrap(contents.constants),
      wrap(build == 0 ? artifact->report : contents.others[build - 1].report)};
}

AccyError *accyArtifactGetEntry(const AccyArtifact *artifact, const char *name,
                                AccyArtifact **entry) {
  return guard([&]() -> Status {
    Result<std::vector<size_t>> builds = artifact->contents->findBuilds(name);
    ACCY_TRY(builds);
    *entry =
        new AccyArtifact(artifact->contents, artifact->report, builds->front());
    return {};
  });
}

static const char *getName(const std::vector<std::string> &names,
                           size_t index) {
  return index < names.size() ? names[index].c_str() : "";
}

const char *accyArtifactGetArgumentName(const AccyArtifact *artifact,
                                        size_t index) {
  return getName(artifact->getPlan().argumentNames, index);
}

const char *accyArtifactGetResultName(const AccyArtifact *artifact,
                                      size_t index) {
  return getName(artifact->getPlan().resultNames, index);
}

const char *accyArtifactGetTarget(const AccyArtifact *artifact) {
  return artifact->getPlan().target.c_str();
}

size_t accyArtifactGetNumArguments(const AccyArtifact *artifact) {
  return artifact->getPlan().arguments.size();
}

size_t accyArtifactGetNumResults(const AccyArtifact *artifact) {
  return artifact->getPlan().results.size();
}

static int64_t getStaticBytes(const TensorType &type) {
  return type.sizes.empty() ? type.getBytes() : -1;
}

int64_t accyArtifactGetArgumentBytes(const AccyArtifact *artifact,
                                     size_t index) {
  const auto &arguments = artifact->getPlan().arguments;
  return index < arguments.size() ? getStaticBytes(arguments[index]) : -1;
}

int64_t accyArtifactGetResultBytes(const AccyArtifact *artifact, size_t index) {
  const auto &results = artifact->getPlan().results;
  return index < results.size() ? getStaticBytes(results[index].type) : -1;
}

int64_t accyArtifactGetResultAlias(const AccyArtifact *artifact, size_t index) {
  const auto &results = artifact->getPlan().results;
  if (index >= results.size() || !results[index].aliases)
    return -1;
  return *results[index].aliases;
}

int64_t accyArtifactGetArenaBytes(const AccyArtifact *artifact) {
  const Plan &plan = artifact->getPlan();
  return plan.arenaBytesAtLaunch ? -1 : plan.arenaBytes;
}

int accyArtifactWaits(const AccyArtifact *artifact) {
  return artifact->getPlan().waits();
}

bool accyArtifactIsSymbolic(const AccyArtifact *artifact) {
  return artifact->getPlan().isSymbolic();
}

//===----------------------------------------------------------------------===//
// The sizes of a call
//===----------------------------------------------------------------------===//

AccyError *accySizesCreate(const AccyArtifact *artifact,
                           const AccyArgumentSize *given, size_t numGiven,
                           AccySizes **sizes) {
  return guard([&]() -> Status {
    const Plan &plan = artifact->getPlan();
    std::vector<std::optional<ArgumentSize>> arguments(plan.arguments.size());
    for (const auto &[index, shape, value] : std::span(given, numGiven)) {
      if (index >= arguments.size() || arguments[index])
        return makeError("argument ", index,
                         " does not exist, or is given twice");
      arguments[index] = {{shape.sizes, shape.rank}, value};
    }
    Result<Sizes> solved = artifact->solver.solve(arguments);
    ACCY_TRY(solved);
    *sizes = new AccySizes{std::move(*solved), arguments.size(),
                           plan.results.size()};
    return {};
  });
}

void accySizesDestroy(AccySizes *sizes) { delete sizes; }

AccyShape accySizesGetResultShape(const AccySizes *sizes, size_t index) {
  if (index >= sizes->numResults)
    return {};
  std::span<const int64_t> shape = sizes->sizes.getResultShape(index);
  return {shape.data(), shape.size()};
}

int64_t accySizesGetArgumentBytes(const AccySizes *sizes, size_t index) {
  return index < sizes->numArguments ? sizes->sizes.getArgumentBytes(index)
                                     : -1;
}

int64_t accySizesGetResultBytes(const AccySizes *sizes, size_t index) {
  return index < sizes->numResults ? sizes->sizes.getResultBytes(index) : -1;
}

int64_t accySizesGetArenaBytes(const AccySizes *sizes) {
  return sizes->sizes.getArenaBytes();
}

//===----------------------------------------------------------------------===//
// Devices
//===----------------------------------------------------------------------===//

static AccyError *openDevice(AccyDriver kind, auto open, auto which,
                             AccyDevice **device) {
  return guard([&]() -> Status {
    Result<const Driver *> driver =
        kind == AccyDriverSimulator ? &getSimulatedDriver() : getCudaDriver();
    ACCY_TRY(driver);
    Result<std::shared_ptr<Device>> opened = open(**driver, which);
    ACCY_TRY(opened);
    *device = new AccyDevice{*opened};
    return {};
  });
}

AccyError *accyDeviceOpen(AccyDriver driver, int ordinal, AccyDevice **device) {
  return openDevice(driver, Device::open, ordinal, device);
}

AccyError *accyDeviceOpenFor(AccyDriver driver, const char *target,
                             AccyDevice **device) {
  return openDevice(driver, Device::openFor, target, device);
}

void accyDeviceDestroy(AccyDevice *device) { delete device; }

const char *accyDeviceGetName(const AccyDevice *device) {
  return device->device->getInfo().name.c_str();
}

int accyDeviceGetOrdinal(const AccyDevice *device) {
  return device->device->getInfo().ordinal;
}

int accyDeviceGetCapability(const AccyDevice *device) {
  return device->device->getInfo().capability;
}

/// Calls a function of the device's driver.
static AccyError *call(const AccyDevice *handle, std::string_view action,
                       auto Driver::*function, auto... arguments) {
  const Device &device = *handle->device;
  return guard([&] {
    return device.call(action, device.getDriver().*function, arguments...);
  });
}

static AccyError *allocate(const AccyDevice *device, auto Driver::*function,
                           size_t bytes, AccyAddress *address, auto... stream) {
  CUdeviceptr allocated = 0;
  if (bytes > 0)
    if (AccyError *error =
            call(device, "allocate " + std::to_string(bytes) + " bytes",
                 function, &allocated, roundUpToWords(bytes), stream...))
      return error;
  *address = allocated;
  return nullptr;
}

AccyError *accyDeviceAllocate(const AccyDevice *device, size_t bytes,
                              AccyAddress *address) {
  return allocate(device, &Driver::cuMemAlloc, bytes, address);
}

AccyError *accyDeviceAllocateAsync(const AccyDevice *device, size_t bytes,
                                   AccyStream stream, AccyAddress *address) {
  return allocate(device, &Driver::cuMemAllocAsync, bytes, address, stream);
}

AccyError *accyDeviceFree(const AccyDevice *device, AccyAddress address) {
  return address ? call(device, "free memory", &Driver::cuMemFree, address)
                 : nullptr;
}

AccyError *accyDeviceFreeAsync(const AccyDevice *device, AccyAddress address,
                               AccyStream stream) {
  return address ? call(device, "free memory", &Driver::cuMemFreeAsync, address,
                        stream)
                 : nullptr;
}

AccyError *accyDeviceCopyFromHost(const AccyDevice *device, AccyAddress to,
                                  const void *from, size_t bytes,
                                  AccyStream stream) {
  return bytes ? call(device, "copy to the device", &Driver::cuMemcpyHtoDAsync,
                      to, from, bytes, stream)
               : nullptr;
}

AccyError *accyDeviceCopyToHost(const AccyDevice *device, void *to,
                                AccyAddress from, size_t bytes,
                                AccyStream stream) {
  return bytes ? call(device, "copy to the host", &Driver::cuMemcpyDtoHAsync,
                      to, from, bytes, stream)
               : nullptr;
}

AccyError *accyDeviceCopy(const AccyDevice *device, AccyAddress to,
                          AccyAddress from, size_t bytes, AccyStream stream) {
  return bytes ? call(device, "copy on the device", &Driver::cuMemcpyDtoDAsync,
                      to, from, bytes, stream)
               : nullptr;
}

AccyError *accyDeviceCreateStream(const AccyDevice *device,
                                  AccyStream *stream) {
  return call(device, "create a stream", &Driver::cuStreamCreate, stream,
              CU_STREAM_NON_BLOCKING);
}

AccyError *accyDeviceDestroyStream(const AccyDevice *device,
                                   AccyStream stream) {
  return call(device, "destroy a stream", &Driver::cuStreamDestroy, stream);
}

AccyError *accyDeviceSynchronize(const AccyDevice *device, AccyStream stream) {
  if (AccyError *error =
          call(device, "run the program", &Driver::cuStreamSynchronize, stream))
    return error;
  // The simulator would keep every launch's counters for ever.
  std::string unread;
  return device->device->getDriver().takeCounters
             ? call(device, "drop the counters", &Driver::takeCounters, &unread)
             : nullptr;
}

//===----------------------------------------------------------------------===//
// Executables
//===----------------------------------------------------------------------===//

static Status giveExecutable(Result<Executable> loaded,
                             const AccyArtifact *artifact,
                             AccyExecutable **executable) {
  ACCY_TRY(loaded);
  *executable = new AccyExecutable{
      std::make_shared<Executable>(std::move(*loaded)), artifact->contents};
  return {};
}

AccyError *accyExecutableLoad(const AccyDevice *device,
                              const AccyArtifact *artifact,
                              AccyExecutable **executable) {
  return guard([&] {
    return giveExecutable(Executable::load(device->device, *artifact->contents,
                                           artifact->getPlan().entry),
                          artifact, executable);
  });
}

AccyError *accyExecutableLoadBeside(const AccyExecutable *other,
                                    const AccyArtifact *entry,
                                    AccyExecutable **executable) {
  return guard([&]() -> Status {
    if (other->source.lock() != entry->contents)
      return makeError("the executable is of another artifact");
    return giveExecutable(
        other->executable->loadBeside(*entry->contents, entry->getPlan().entry),
        entry, executable);
  });
}

void accyExecutableDestroy(AccyExecutable *executable) { delete executable; }

/// CUdeviceptr and uint64_t are distinct types, so the addresses are copied.
static AccyError *withBindings(const AccyExecutable *executable,
                               const AccySizes *sizes, AccyBindings given,
                               const auto &body) {
  return guard([&]() -> Status {
    if (!sizes && executable->executable->getPlan().isSymbolic())
      return makeError("the program has dynamic sizes, so it needs "
                       "accySizesCreate and the call whose name ends in At");
    std::vector<CUdeviceptr> arguments(given.arguments,
                                       given.arguments + given.numArguments);
    std::vector<CUdeviceptr> results(given.results,
                                     given.results + given.numResults);
    return body(Bindings{arguments, results, given.arena,
                         sizes ? &sizes->sizes : nullptr});
  });
}

AccyError *accyExecutableLaunchAt(const AccyExecutable *executable,
                                  const AccySizes *sizes, AccyBindings bindings,
                                  AccyStream stream) {
  return withBindings(executable, sizes, bindings,
                      [&](const Bindings &buffers) {
                        return executable->executable->launch(buffers, stream);
                      });
}

AccyError *accyExecutableTimeAt(const AccyExecutable *executable,
                                const AccySizes *sizes, AccyBindings bindings,
                                AccyStream stream, double *seconds) {
  return withBindings(
      executable, sizes, bindings, [&](const Bindings &buffers) -> Status {
        auto time = executable->executable->time(buffers, stream);
        ACCY_TRY(time);
        *seconds = time->count();
        return {};
      });
}

AccyError *accyGraphCaptureAt(const AccyExecutable *executable,
                              const AccySizes *sizes, AccyBindings bindings,
                              AccyGraph **graph) {
  return withBindings(
      executable, sizes, bindings, [&](const Bindings &buffers) -> Status {
        Result<Graph> captured = executable->executable->capture(buffers);
        ACCY_TRY(captured);
        *graph = new AccyGraph{executable->executable, std::move(*captured)};
        return {};
      });
}

AccyError *accyExecutableLaunch(const AccyExecutable *executable,
                                AccyBindings bindings, AccyStream stream) {
  return accyExecutableLaunchAt(executable, nullptr, bindings, stream);
}

AccyError *accyExecutableTime(const AccyExecutable *executable,
                              AccyBindings bindings, AccyStream stream,
                              double *seconds) {
  return accyExecutableTimeAt(executable, nullptr, bindings, stream, seconds);
}

AccyError *accyGraphCapture(const AccyExecutable *executable,
                            AccyBindings bindings, AccyGraph **graph) {
  return accyGraphCaptureAt(executable, nullptr, bindings, graph);
}

AccyError *accyGraphLaunch(const AccyGraph *graph, AccyStream stream) {
  return guard([&] { return graph->graph.launch(stream); });
}

void accyGraphDestroy(AccyGraph *graph) { delete graph; }
