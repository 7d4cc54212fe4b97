//===- Invocation.cpp - Runs an executable on arrays of the host ----------===//

#include "Accy/Runtime/Invocation.h"

#include <algorithm>
#include <cstring>
#include <limits>

using namespace accy::runtime;

NpyType accy::runtime::getStoredType(DType dtype) {
  int bytes = static_cast<int>(getByteWidth(dtype));
  switch (dtype) {
  case DType::I1:
    return {'b', bytes};
  case DType::I4:
  case DType::I8:
  case DType::I16:
  case DType::I32:
  case DType::I64:
    return {'i', bytes};
  case DType::F16:
  case DType::F32:
  case DType::F64:
    return {'f', bytes};
  default:
    return {'u', bytes};
  }
}

/// Whether numpy.save writes this type for an ml_dtypes array of `dtype`.
static bool isSavedByMlDtypes(NpyType type, DType dtype) {
  if (dtype == DType::BF16)
    return type == NpyType{'V', 2};
  // Of the 8-bit floats, only e5m2 is saved as a kind of float.
  return (dtype == DType::F8E5M2 && type == NpyType{'f', 1}) ||
         ((dtype == DType::F8E4M3FN || isPacked(dtype)) &&
          type == NpyType{'V', 1});
}

static constexpr std::byte kLowBits{15};

static std::byte extendNibble(std::byte bits, DType dtype) {
  bool isNegative = dtype == DType::I4 && (bits & std::byte{8}) != std::byte{};
  return isNegative ? bits | ~kLowBits : bits & kLowBits;
}

static int64_t getArrayBytes(TensorType type) {
  if (isPacked(type.dtype))
    type.dtype = DType::I8;
  return type.getBytes();
}

/// Whether the rank and the static sizes agree.
static bool mayHaveShape(const TensorType &type, const NpyArray &array) {
  if (array.shape.size() != type.shape.size())
    return false;
  for (size_t d = 0; d < type.shape.size(); ++d)
    if (array.shape[d] != type.shape[d] &&
        (type.sizes.empty() ||
         type.sizes[d].kind == Expression::Kind::Constant))
      return false;
  return true;
}

Status accy::runtime::checkArgument(const Plan &plan, size_t index,
                                    const NpyArray &array) {
  const TensorType &type = plan.arguments[index];
  NpyType stored = getStoredType(type.dtype);
  if (!mayHaveShape(type, array) ||
      (array.type != stored && !isSavedByMlDtypes(array.type, type.dtype)))
    return makeError(plan.describeArgument(index), " is a ", type.str(),
                     ", so it takes ", stored.getName(), " of ",
                     type.sizes.empty() ? "shape " + formatShape(type.shape)
                                        : "such a shape",
                     ", not ", array.type.getName(), " of shape ",
                     formatShape(array.shape));
  int64_t bytes = getArrayBytes({type.dtype, array.shape});
  if (std::ssize(array.data) != bytes)
    return makeError("argument ", index, " takes ", bytes, " bytes, not ",
                     array.data.size());
  // ml_dtypes gives the high bits no meaning.
  if (isPacked(type.dtype) && array.type == stored &&
      std::ranges::any_of(array.data, [&](std::byte element) {
        return extendNibble(element, type.dtype) != element;
      }))
    return makeError("argument ", index, " has a value that is no ",
                     getName(type.dtype));
  return {};
}

ArgumentSize accy::runtime::getArgumentSize(const TensorType &type,
                                            const NpyArray &array) {
  if (!type.value)
    return {array.shape};
  uint64_t bits = 0;
  std::memcpy(&bits, array.data.data(), array.data.size());
  size_t unused = 64 - 8 * array.data.size();
  if (array.type.kind == 'i')
    return {{}, static_cast<int64_t>(bits << unused) >> unused};
  // Either is past every bound.
  return {{},
          static_cast<int64_t>(
              std::min<uint64_t>(bits, std::numeric_limits<int64_t>::max()))};
}

std::vector<std::byte> accy::runtime::toDeviceBytes(const TensorType &type,
                                                    const NpyArray &array) {
  if (!isPacked(type.dtype))
    return array.data;
  std::vector<std::byte> bytes((array.data.size() + 1) / 2);
  for (size_t i = 0; i < array.data.size(); ++i)
    bytes[i / 2] |= (array.data[i] & kLowBits) << 4 * (i % 2);
  return bytes;
}

NpyArray accy::runtime::fromDeviceBytes(const TensorType &type,
                                        std::vector<std::byte> bytes) {
  if (isPacked(type.dtype)) {
    std::vector<std::byte> elements(getArrayBytes(type));
    for (size_t i = 0; i < elements.size(); ++i)
      elements[i] = extendNibble(bytes[i / 2] >> 4 * (i % 2), type.dtype);
    bytes = std::move(elements);
  }
  return {getStoredType(type.dtype), type.shape, std::move(bytes)};
}

Result<CUdeviceptr> Invocation::allocate(int64_t bytes) {
  Result<Owned<CUdeviceptr>> buffer = executable->getDevice().allocate(bytes);
  ACCY_TRY(buffer);
  return buffers.emplace_back(std::move(*buffer)).get();
}

Status Invocation::allocateAll() {
  const Plan &plan = executable->getPlan();
  for (size_t i = 0; i < plan.arguments.size(); ++i) {
    Result<CUdeviceptr> address = allocate(sizes.getArgumentBytes(i));
    ACCY_TRY(address);
    arguments.push_back(*address);
  }
  for (const auto &[type, aliases] : plan.results) {
    Result<CUdeviceptr> address =
        aliases ? arguments[*aliases]
                : allocate(sizes.getResultBytes(results.size()));
    ACCY_TRY(address);
    results.push_back(*address);
  }
  Result<CUdeviceptr> address = allocate(sizes.getArenaBytes());
  ACCY_TRY(address);
  arena = *address;
  return {};
}

Result<Invocation> Invocation::create(const Executable &executable,
                                      std::span<const NpyArray> arguments) {
  const Plan &plan = executable.getPlan();
  if (arguments.size() != plan.arguments.size())
    return makeError("the program takes ", plan.arguments.size(),
                     " arguments, not ", arguments.size());
  std::vector<std::optional<ArgumentSize>> given;
  for (size_t i = 0; i < arguments.size(); ++i) {
    ACCY_TRY(checkArgument(plan, i, arguments[i]));
    given.emplace_back(getArgumentSize(plan.arguments[i], arguments[i]));
  }
  Result<Sizes> sizes = executable.getSolver().solve(given);
  ACCY_TRY(sizes);

  const Device &device = executable.getDevice();
  Result<Owned<CUstream>> stream = device.createStream();
  ACCY_TRY(stream);
  Invocation invocation(executable, std::move(*sizes));
  invocation.stream = std::move(*stream);
  ACCY_TRY(invocation.allocateAll());
  for (size_t i = 0; i < arguments.size(); ++i) {
    // The driver is done with pageable memory when its call returns.
    std::vector<std::byte> packed;
    std::span<const std::byte> data = arguments[i].data;
    if (isPacked(plan.arguments[i].dtype))
      data = packed = toDeviceBytes(plan.arguments[i], arguments[i]);
    if (invocation.arguments[i])
      ACCY_TRY(device.call("copy an argument",
                           device.getDriver().cuMemcpyHtoDAsync,
                           invocation.arguments[i], data.data(), data.size(),
                           invocation.stream.get()));
  }
  ACCY_TRY(invocation.wait());
  return invocation;
}

Status Invocation::launch() const {
  return executable->launch({arguments, results, arena, &sizes}, stream.get());
}

Status Invocation::wait() const {
  const Device &device = executable->getDevice();
  return device.call("run the program", device.getDriver().cuStreamSynchronize,
                     stream.get());
}

Result<std::vector<NpyArray>> Invocation::run() const {
  ACCY_TRY(launch());
  ACCY_TRY(wait());
  const Device &device = executable->getDevice();
  std::vector<NpyArray> arrays;
  for (size_t i = 0; i < results.size(); ++i) {
    TensorType type = sizes.getResultType(i);
    std::vector<std::byte> data(type.getBytes());
    if (!data.empty()) {
      ACCY_TRY(device.call("copy a result",
                           device.getDriver().cuMemcpyDtoHAsync, data.data(),
                           results[i], data.size(), stream.get()));
      ACCY_TRY(wait());
    }
    arrays.push_back(fromDeviceBytes(type, std::move(data)));
  }
  return arrays;
}

Result<std::chrono::duration<double>> Invocation::time() const {
  return executable->time({arguments, results, arena, &sizes}, stream.get());
}
