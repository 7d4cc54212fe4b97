//===- Profile.cpp - Predicts an executable's time without a GPU ----------===//

#include "Accy/Runtime/Profile.h"

#include "Accy/Runtime/Invocation.h"
#include "Accy/Runtime/SimulatedDriver.h"
#include "SimulatedProcess.h"

#include <cstring>

using namespace accy;
using namespace accy::runtime;

/// SplitMix64's finalizer, so that any element can be made without the rest.
static uint64_t scramble(uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

/// 0 for an integer.
static unsigned getExponentBits(DType dtype) {
  switch (dtype) {
  case DType::F8E4M3FN:
    return 4;
  case DType::F8E5M2:
  case DType::F16:
    return 5;
  case DType::BF16:
  case DType::F32:
    return 8;
  case DType::F64:
    return 11;
  default:
    return 0;
  }
}

static sim::Generator makeGenerator(const Plan &plan, size_t index) {
  DType dtype = plan.arguments[index].dtype;
  uint64_t width = getByteWidth(dtype);
  uint64_t mask = dtype == DType::I1 ? 1 : isPacked(dtype) ? 255 : 127;
  uint64_t exponent = 0;
  if (unsigned exponentBits = getExponentBits(dtype)) {
    // The sign, the fraction, and the two lowest bits of the exponent vary.
    unsigned fractionBits = 8 * width - 1 - exponentBits;
    mask = (uint64_t{4} << fractionBits) - 1;
    exponent = ((uint64_t{1} << (exponentBits - 1)) - 5) << fractionBits;
    mask |= uint64_t{1} << (8 * width - 1);
  }
  return [=, seed = scramble(index + 1)](uint64_t offset,
                                         std::span<std::byte> contents) {
    for (size_t at = 0; at + width <= contents.size(); at += width) {
      uint64_t bits = (scramble(seed + offset + at) & mask) + exponent;
      std::memcpy(&contents[at], &bits, width);
    }
  };
}

NpyArray runtime::makeRandomArgument(const Plan &plan, size_t index,
                                     const Sizes *sizes) {
  const TensorType &declared = plan.arguments[index];
  TensorType type = sizes ? sizes->getArgumentType(index)
                          : TensorType{declared.dtype, declared.shape};
  std::vector<std::byte> bytes(type.getBytes());
  if (declared.value) {
    size_t symbol = declared.value->constant;
    std::memcpy(bytes.data(),
                sizes ? &sizes->getSymbols()[symbol]
                      : &plan.symbols[symbol].typical,
                bytes.size());
  } else {
    makeGenerator(plan, index)(0, bytes);
  }
  return fromDeviceBytes(type, std::move(bytes));
}

namespace {

/// The buffers of a run that is only profiled.
class ProfiledRun {
public:
  ProfiledRun(const Executable &executable, const Sizes &sizes,
              const sim::ProfileOptions &options)
      : executable(executable), sizes(sizes), device(executable.getDevice()),
        profiler(options) {}

  Result<sim::Profile> run(std::span<const ProfiledArgument> given);

private:
  Status allocate(int64_t bytes, std::vector<CUdeviceptr> &addresses) {
    Result<Owned<CUdeviceptr>> buffer = device.allocate(bytes);
    ACCY_TRY(buffer);
    addresses.push_back(buffers.emplace_back(std::move(*buffer)).get());
    return {};
  }
  void generate(CUdeviceptr address, sim::Generator generator = nullptr) {
    if (address)
      profiler.generate(address, std::move(generator));
  }
  Status bindArgument(size_t index, const ProfiledArgument &given);

  const Executable &executable;
  const Sizes &sizes;
  const Device &device;
  sim::Profiler profiler;
  std::vector<Owned<CUdeviceptr>> buffers;
  std::vector<CUdeviceptr> arguments;
};

} // namespace

Status ProfiledRun::bindArgument(size_t index, const ProfiledArgument &given) {
  int64_t bytes = sizes.getArgumentBytes(index);
  ACCY_TRY(allocate(bytes, arguments));
  if (!given || executable.getPlan().arguments[index].value) {
    generate(arguments.back(), makeGenerator(executable.getPlan(), index));
    return {};
  }
  if (std::ssize(*given) != bytes)
    return makeError("argument ", index, " takes ", bytes, " bytes, not ",
                     given->size());
  if (bytes == 0)
    return {};
  return device.call("copy an argument", device.getDriver().cuMemcpyHtoDAsync,
                     arguments.back(), given->data(), bytes, nullptr);
}

Result<sim::Profile> ProfiledRun::run(std::span<const ProfiledArgument> given) {
  const Plan &plan = executable.getPlan();
  if (given.size() != plan.arguments.size())
    return makeError("the program takes ", plan.arguments.size(),
                     " arguments, not ", given.size());
  for (size_t i = 0; i < given.size(); ++i)
    ACCY_TRY(bindArgument(i, given[i]));
  // The results, and then the arena.
  std::vector<CUdeviceptr> written;
  for (const auto &[type, aliases] : plan.results)
    ACCY_TRY(
        allocate(aliases ? 0 : sizes.getResultBytes(written.size()), written));
  ACCY_TRY(allocate(sizes.getArenaBytes(), written));
  for (CUdeviceptr address : written)
    generate(address);

  getSimulatedThread().profiler = &profiler;
  Status launched = executable.launchUnchecked(
      {arguments, std::span(written).first(plan.results.size()), written.back(),
       &sizes},
      nullptr);
  getSimulatedThread().profiler = nullptr;
  Status ended = device.call("profile the program",
                             device.getDriver().cuStreamSynchronize, nullptr);
  ACCY_TRY(launched);
  ACCY_TRY(ended);
  return profiler.getProfile();
}

Result<sim::Profile>
runtime::profile(const Executable &executable,
                 std::span<const ProfiledArgument> arguments,
                 const sim::ProfileOptions &options, const Sizes *sizes) {
  if (&executable.getDevice().getDriver() != &getSimulatedDriver())
    return makeError("only an executable on the simulator can be profiled");
  if (executable.getPlan().isSteered())
    return makeError(
        "a loop or a branch of this program depends on data, which "
        "a profile does not compute");
  Result<Sizes> own =
      sizes ? *sizes
            : executable.getSolver().solve({}, SizeSolver::Open::Typical);
  ACCY_TRY(own);
  return ProfiledRun(executable, *own, options).run(arguments);
}
