//===- Executable.cpp - An artifact that is loaded on a device ------------===//

#include "Accy/Runtime/Executable.h"

#include "Call.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

using namespace accy::runtime;

Result<int> accy::runtime::findDevice(const Driver &driver,
                                      const Artifact &artifact,
                                      std::string_view entry) {
  Result<std::vector<size_t>> numbers = artifact.findBuilds(entry);
  ACCY_TRY(numbers);
  std::string refusals;
  for (size_t number : *numbers) {
    Result<int> found =
        Device::findFor(driver, artifact.getBuild(number).plan.target);
    if (found || numbers->size() == 1)
      return found;
    refusals += (refusals.empty() ? "" : "\n") + found.error().message;
  }
  return makeError(refusals);
}

static Result<size_t> chooseBuild(const Artifact &artifact,
                                  std::string_view entry,
                                  const DeviceInfo &info) {
  Result<std::vector<size_t>> numbers = artifact.findBuilds(entry);
  ACCY_TRY(numbers);
  auto rank = [&](size_t number) {
    const Plan &plan = artifact.getBuild(number).plan;
    bool fits = std::ranges::all_of(plan.launches, [&](const Launch &launch) {
      return launch.sharedBytes <= info.sharedBytesPerBlock;
    });
    return std::tuple(canRunTarget(info.capability, plan.target), fits,
                      getCapability(plan.target));
  };
  size_t best = std::ranges::max(*numbers, {}, rank);
  if (std::get<0>(rank(best)))
    return best;
  std::string targets;
  for (size_t number : *numbers)
    targets +=
        (targets.empty() ? "" : " or ") + artifact.getBuild(number).plan.target;
  return makeError(info.name, " cannot run code for ", targets,
                   explainIfTooOld(info.capability));
}

Result<Executable> Executable::loadKernels(std::shared_ptr<const Device> device,
                                           const Artifact &artifact,
                                           std::string_view entry) {
  ACCY_TRY(verifyArtifact(artifact));
  int capability = device->getInfo().capability;
  Result<size_t> number = chooseBuild(artifact, entry, device->getInfo());
  ACCY_TRY(number);
  auto [plan, ptx, cubin] = artifact.getBuild(*number);
  Executable executable(std::move(device), plan);
  ACCY_TRY(executable.tabulate());
  if (plan.launches.empty())
    return executable;
  // A cubin serves one family, and a driver older than ptxas may refuse it.
  if (cubin.empty() || capability / 10 != getCapability(plan.target) / 10 ||
      !executable.loadModule(cubin))
    ACCY_TRY(executable.loadModule(ptx));
  ACCY_TRY(executable.findFunctions());
  return executable;
}

Result<Executable> Executable::load(std::shared_ptr<const Device> device,
                                    const Artifact &artifact,
                                    std::string_view entry) {
  Result<Executable> executable =
      loadKernels(std::move(device), artifact, entry);
  ACCY_TRY(executable);
  ACCY_TRY(executable->uploadConstants(artifact.constants));
  return executable;
}

Result<Executable> Executable::loadBeside(const Artifact &artifact,
                                          std::string_view entry) const {
  if (artifact.constants.size() != constantBytes)
    return makeError("the executable is of another artifact");
  Result<Executable> executable = loadKernels(device, artifact, entry);
  ACCY_TRY(executable);
  executable->constants = constants;
  executable->constantBytes = constantBytes;
  return executable;
}

Status Executable::loadModule(const std::string &image) {
  const Driver &driver = device->getDriver();
  std::array<char, 4096> log = {};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER,
                        CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // An option that is a number goes in the pointer itself.
  std::array<void *, 2> values = {log.data(),
                                  std::bit_cast<void *>(log.size() - 1)};
  CUmodule handle = nullptr;
  Status status = device->call("load the kernels", driver.cuModuleLoadDataEx,
                               &handle, image.c_str(), options.size(),
                               options.data(), values.data());
  if (!status)
    return makeError(status.error().message, log[0] ? "\n" : "", log.data());
  module = Owned(*device, handle, driver.cuModuleUnload);
  return {};
}

const SizeSolver &Executable::getSolver() const { return table->getSolver(); }

Status Executable::tabulate() {
  table = std::make_shared<LaunchTable>(plan);
  if (plan.isSymbolic())
    return {};
  Result<Sizes> sizes = getSolver().solve({});
  ACCY_TRY(sizes);
  const DeviceInfo &info = device->getInfo();
  Result<std::vector<int64_t>> values =
      table->evaluate(plan, *sizes, info.multiprocessors);
  if (!values)
    return makeError("on ", info.name, ", ", values.error().message);
  staticValues = std::move(*values);
  return {};
}

Status Executable::findFunctions() {
  const Driver &driver = device->getDriver();
  const DeviceInfo &info = device->getInfo();
  std::map<CUfunction, int64_t> sharedBytes;
  for (const Launch &launch : plan.launches) {
    CUfunction function = nullptr;
    ACCY_TRY(device->call("find kernel '" + launch.kernel + "' in kernels.ptx",
                          driver.cuModuleGetFunction, &function, module.get(),
                          launch.kernel.c_str()));
    kernels.push_back({function, std::make_shared<std::vector<EncodedMap>>(
                                     launch.tensorMaps.size())});
    if (!launch.tensorMaps.empty() && !driver.cuTensorMapEncodeTiled)
      return makeError("the NVIDIA driver is too old: kernel '", launch.kernel,
                       "' needs cuTensorMapEncodeTiled");
    if (launch.sharedBytes > info.sharedBytesPerBlock)
      return makeError("kernel '", launch.kernel, "' needs ",
                       launch.sharedBytes,
                       " bytes of shared memory, past the limit of ",
                       info.sharedBytesPerBlock, " on ", info.name,
                       "; compile for sm_", info.capability);
    // Static shared memory counts against the default of 48 KiB too, so opting
    // in for any amount is simpler than knowing when it is needed.
    if (launch.sharedBytes <= sharedBytes[function])
      continue;
    sharedBytes[function] = launch.sharedBytes;
    ACCY_TRY(device->call("reserve shared memory for '" + launch.kernel + "'",
                          driver.cuFuncSetAttribute, function,
                          CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                          static_cast<int>(launch.sharedBytes)));
  }
  return {};
}

Status Executable::uploadConstants(const std::string &bytes) {
  const Driver &driver = device->getDriver();
  Result<Owned<CUdeviceptr>> buffer = device->allocate(std::ssize(bytes));
  ACCY_TRY(buffer);
  constants = std::make_shared<Owned<CUdeviceptr>>(std::move(*buffer));
  constantBytes = bytes.size();
  if (bytes.empty())
    return {};
  // A plain cuMemcpyHtoD may return before the data has arrived, and a caller's
  // non-blocking stream would not wait for it.
  Result<Owned<CUstream>> stream = device->createStream();
  ACCY_TRY(stream);
  ACCY_TRY(device->call("copy the constants", driver.cuMemcpyHtoDAsync,
                        constants->get(), bytes.data(), bytes.size(),
                        stream->get()));
  return device->call("copy the constants", driver.cuStreamSynchronize,
                      stream->get());
}

Result<std::chrono::duration<double>> Executable::time(const Bindings &bindings,
                                                       CUstream stream) const {
  // Runs are timed in batches, because an event costs about as much as a small
  // kernel. The median drops the batches in which clocks and caches warm up.
  constexpr int kBatches = 15;
  constexpr int kRunsPerBatch = 10;
  constexpr std::string_view kAction = "time the program";
  const Driver &driver = device->getDriver();
  Result<Owned<CUevent>> start = device->createEvent();
  ACCY_TRY(start);
  Result<Owned<CUevent>> stop = device->createEvent();
  ACCY_TRY(stop);

  std::array<float, kBatches> milliseconds = {};
  for (float &batch : milliseconds) {
    ACCY_TRY(device->call(kAction, driver.cuEventRecord, start->get(), stream));
    for (int i = 0; i < kRunsPerBatch; ++i)
      ACCY_TRY(launchUnchecked(bindings, stream));
    ACCY_TRY(device->call(kAction, driver.cuEventRecord, stop->get(), stream));
    ACCY_TRY(device->call(kAction, driver.cuStreamSynchronize, stream));
    ACCY_TRY(device->call(kAction, driver.cuEventElapsedTime, &batch,
                          start->get(), stop->get()));
  }
  std::ranges::sort(milliseconds);
  return std::chrono::duration<double>(1e-3 * milliseconds[kBatches / 2] /
                                       kRunsPerBatch);
}
