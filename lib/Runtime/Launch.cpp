//===- Launch.cpp - Binds an executable's kernels, and launches them ------===//

#include "Call.h"

#include <algorithm>
#include <array>
#include <bit>

using namespace accy::runtime;

static CUresult launchDependent(const Driver &driver, CUfunction function,
                                CUlaunchConfig config, void **values,
                                void **extra) {
  CUlaunchAttribute attribute = {
      .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  attribute.value.programmaticStreamSerializationAllowed = 1;
  config.attrs = &attribute;
  config.numAttrs = 1;
  return driver.launchWithAttributes(&config, function, values, extra);
}

static Status checkAddress(CUdeviceptr address, int64_t bytes,
                           const auto &...name) {
  if (bytes > 0 && address == 0)
    return makeError(name..., " has a null address");
  if (bytes > 0 && address % kBufferAlignment != 0)
    return makeError(name..., " is not aligned to ", kBufferAlignment,
                     " bytes");
  return {};
}

static Status checkBindings(const Plan &plan, const SignatureTable &signature,
                            LaunchTable::Values values,
                            const Bindings &bindings) {
  if (bindings.arguments.size() != plan.arguments.size() ||
      bindings.results.size() != plan.results.size())
    return makeError(
        "the program has ", plan.arguments.size(), " arguments and ",
        plan.results.size(), " results, but the bindings have ",
        bindings.arguments.size(), " and ", bindings.results.size());
  for (size_t i = 0; i < plan.arguments.size(); ++i)
    ACCY_TRY(checkAddress(bindings.arguments[i],
                          values[signature.arguments[i].bytes], "argument ",
                          i));
  for (size_t i = 0; i < plan.results.size(); ++i)
    if (!plan.results[i].aliases)
      ACCY_TRY(checkAddress(bindings.results[i],
                            values[signature.results[i].bytes], "result ", i));
  return checkAddress(bindings.arena, values[signature.arenaBytes],
                      "the arena");
}

Status Executable::begin(Call &call) const {
  call.values = staticValues;
  if (plan.isSymbolic()) {
    if (!call.bindings.sizes)
      return makeError(
          "the program has dynamic sizes, but the call gives none");
    Result<std::vector<int64_t>> values = table->evaluate(
        plan, *call.bindings.sizes, device->getInfo().multiprocessors);
    ACCY_TRY(values);
    call.values = call.storage = std::move(*values);
  }
  return checkBindings(plan, table->getSignature(), call.values, call.bindings);
}

/// The range has bytes only if it is a part of a larger allocation.
DeviceRange Executable::locate(BufferRef buffer, const Call &call) const {
  const Bindings &bindings = call.bindings;
  auto within = [](CUdeviceptr base, ByteRange range) {
    // An empty range must not point at its neighbour.
    return DeviceRange{range.bytes ? base + range.offset : 0,
                       static_cast<size_t>(roundUpToWords(range.bytes))};
  };
  switch (buffer.kind) {
  case BufferRef::Kind::Argument:
    return {bindings.arguments[buffer.index]};
  case BufferRef::Kind::Result:
    if (std::optional<size_t> argument = plan.results[buffer.index].aliases)
      return {bindings.arguments[*argument]};
    return {bindings.results[buffer.index]};
  case BufferRef::Kind::Slot:
    return within(bindings.arena, table->getSlot(buffer.index, call.values));
  case BufferRef::Kind::Constant:
    return within(constants->get(), plan.constants[buffer.index]);
  }
  return {};
}

void Executable::locateAll(size_t index, const Call &call,
                           Parameters &parameters) const {
  auto &[addresses, maps, values, slots] = parameters;
  const Launch &launch = plan.launches[index];
  const std::vector<LaunchTable::Row> &scalars =
      table->getLaunch(index).scalars;
  addresses.resize(launch.arguments.size() + scalars.size() +
                   launch.tensorMaps.size());
  slots.clear();
  auto next = addresses.begin();
  auto use = [&, declares =
                     bool(device->getDriver().declareSlots)](BufferRef buffer) {
    DeviceRange range = locate(buffer, call);
    if (declares && range.bytes && !std::ranges::count(slots, range))
      slots.push_back(range);
    *next++ = range.address;
  };
  for (BufferRef buffer : launch.arguments)
    use(buffer);
  for (LaunchTable::Row scalar : scalars)
    *next++ = call.values[scalar];
  for (const TensorMap &map : launch.tensorMaps)
    use(map.buffer);
}

/// But for tf32, copies only move bits, so the type just gives their width.
static Status encode(const Driver &driver, const TensorMap &map,
                     CUdeviceptr buffer, const MapExtent &extent,
                     CUtensorMap &encoded) {
  static constexpr std::array kTypes = {
      CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
      CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  static constexpr std::array kSwizzles = {
      CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B,
      CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_SWIZZLE_128B};
  std::array<cuuint64_t, 5> sizes = {}, strides = {};
  std::array<cuuint32_t, 5> box = {}, elementStrides = {1, 1, 1, 1, 1};
  std::ranges::copy(extent.sizes, sizes.begin());
  std::ranges::copy(extent.strides, strides.begin());
  std::ranges::copy(map.box, box.begin());
  CUresult code = driver.cuTensorMapEncodeTiled(
      &encoded,
      map.roundsToTf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                       : kTypes[std::countr_zero<uint64_t>(map.elementBytes)],
      map.sizes.size(), std::bit_cast<void *>(buffer + extent.offset),
      sizes.data(), strides.data(), box.data(), elementStrides.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE,
      kSwizzles[std::bit_width<uint64_t>(map.swizzle / 32)],
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return driver.check(code, "encode a tensor map");
}

/// Completes parameters whose addresses are known.
Status Executable::encodeMaps(size_t index, const Call &call,
                              Parameters &parameters) const {
  // Nothing is copied with an empty map, but the driver encodes none. So it
  // becomes one element at an address that no allocation has.
  static constexpr CUdeviceptr kNowhere = 256;
  static constexpr MapExtent kOneElement = {
      0, {1, 1, 1, 1, 1}, {16, 16, 16, 16}};
  const Launch &launch = plan.launches[index];
  const Driver &driver = device->getDriver();
  auto &[addresses, maps, values, slots] = parameters;
  maps.resize(launch.tensorMaps.size());
  values.clear();
  for (size_t i = 0; i < addresses.size() - maps.size(); ++i)
    values.push_back(&addresses[i]);
  std::unique_lock lock(*mapMutex, std::defer_lock);
  if (!maps.empty())
    lock.lock();
  for (size_t i = 0; i < maps.size(); ++i) {
    const LaunchTable::Map &rows = table->getLaunch(index).maps[i];
    EncodedMap &last = (*kernels[index].maps)[i];
    if (CUdeviceptr buffer = addresses[values.size()];
        !buffer || buffer != last.buffer ||
        !LaunchTable::hasExtent(rows, call.values, last.extent)) {
      std::optional<MapExtent> covered =
          LaunchTable::getExtent(rows, call.values);
      EncodedMap next = {
          {}, covered ? buffer : kNowhere, covered.value_or(kOneElement)};
      if (next.buffer != last.buffer || next.extent != last.extent) {
        ACCY_TRY(encode(driver, launch.tensorMaps[i], next.buffer, next.extent,
                        next.bytes));
        last = next;
      }
    }
    maps[i] = last.bytes;
    values.push_back(&maps[i]);
  }
  if (driver.declareSlots)
    driver.declareSlots(slots);
  return {};
}

CUlaunchConfig Executable::configure(size_t index, const Call &call) const {
  const Launch &launch = plan.launches[index];
  const auto &grid = table->getLaunch(index).grid;
  return {.gridDimX = static_cast<unsigned>(call.values[grid[0]]),
          .gridDimY = static_cast<unsigned>(call.values[grid[1]]),
          .gridDimZ = static_cast<unsigned>(call.values[grid[2]]),
          .blockDimX = static_cast<unsigned>(launch.block[0]),
          .blockDimY = static_cast<unsigned>(launch.block[1]),
          .blockDimZ = static_cast<unsigned>(launch.block[2]),
          .sharedMemBytes = static_cast<unsigned>(launch.sharedBytes)};
}

Status Executable::enqueue(size_t index, const Call &call,
                           Parameters &parameters, CUstream stream,
                           bool mayOverlap) const {
  locateAll(index, call, parameters);
  // Addresses and scalars alone go as one sized block, which the driver checks
  // against the kernel. Only the driver knows the padding before a map, so with
  // maps the parameters go one by one.
  const Launch &launch = plan.launches[index];
  const Driver &driver = device->getDriver();
  bool hasMaps = !launch.tensorMaps.empty();
  if (hasMaps || driver.declareSlots)
    ACCY_TRY(encodeMaps(index, call, parameters));
  size_t bytes = parameters.addresses.size() * sizeof(CUdeviceptr);
  std::array<void *, 5> block = {
      CU_LAUNCH_PARAM_BUFFER_POINTER, parameters.addresses.data(),
      CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  CUfunction function = kernels[index].function;
  CUlaunchConfig config = configure(index, call);
  config.hStream = stream;
  void **values = hasMaps ? parameters.values.data() : nullptr;
  void **extra = !hasMaps && bytes > 0 ? block.data() : nullptr;
  CUresult code =
      mayOverlap && launch.isDependent && driver.launchWithAttributes
          ? launchDependent(driver, function, config, values, extra)
          : driver.cuLaunchKernel(function, config.gridDimX, config.gridDimY,
                                  config.gridDimZ, config.blockDimX,
                                  config.blockDimY, config.blockDimZ,
                                  config.sharedMemBytes, stream, values, extra);
  if (code == CUDA_SUCCESS)
    return {};
  return driver.check(code, "launch '" + launch.kernel + "'");
}

static Status checkNotRecording(const Driver &driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  ACCY_TRY(
      driver.check(driver.cuStreamGetCaptureInfo_v2(stream, &status, nullptr,
                                                    nullptr, nullptr, nullptr),
                   "launch the program"));
  return status == CU_STREAM_CAPTURE_STATUS_NONE ? Status() : makeError(kWaits);
}

Status Executable::read(BufferRef buffer, const Call &call, CUstream stream,
                        void *to, size_t bytes) const {
  constexpr std::string_view kAction = "read what steers the program";
  const Driver &driver = device->getDriver();
  ACCY_TRY(driver.check(
      driver.cuMemcpyDtoHAsync(to, locate(buffer, call).address, bytes, stream),
      kAction));
  return driver.check(driver.cuStreamSynchronize(stream), kAction);
}

Status Executable::run(const Call &call, CUstream stream) const {
  const Driver &driver = device->getDriver();
  Parameters parameters;
  // The first waits for whatever the caller has put on the stream. A dependent
  // kernel waits for whichever launch is before it, so any may be skipped.
  bool followsLaunch = false;
  auto launch = [&](size_t index) -> Status {
    if (LaunchTable::isSkipped(table->getLaunch(index), call.values))
      return {};
    return enqueue(index, call, parameters, stream,
                   std::exchange(followsLaunch, true));
  };
  auto steer = [&](BufferRef buffer, void *to, size_t bytes) {
    followsLaunch = false;
    return read(buffer, call, stream, to, bytes);
  };
  return device->enter("launch the program", [&]() -> Status {
    if (plan.waits())
      ACCY_TRY(checkNotRecording(driver, stream));
    if (!plan.steps.empty() && !kernels.empty())
      return plan.follow({std::ref(launch), std::ref(steer),
                          call.values.first(plan.symbols.size())});
    // Here a launch that is skipped costs no call.
    for (size_t index = 0; index < kernels.size(); ++index)
      ACCY_TRY(launch(index));
    return {};
  });
}

Status Executable::launch(const Bindings &bindings, CUstream stream) const {
  Call call{bindings};
  ACCY_TRY(begin(call));
  ACCY_TRY(run(call, stream));
  if (!plan.assertions)
    return {};
  uint32_t failed = 0;
  ACCY_TRY(device->enter("check the program's assertions", [&] {
    return read(plan.assertions->flag, call, stream, &failed, sizeof(failed));
  }));
  if (failed < plan.assertions->messages.size())
    return makeError("assertion failed: ", plan.assertions->messages[failed]);
  return {};
}

Status Executable::launchUnchecked(const Bindings &bindings,
                                   CUstream stream) const {
  Call call{bindings};
  ACCY_TRY(begin(call));
  return run(call, stream);
}
