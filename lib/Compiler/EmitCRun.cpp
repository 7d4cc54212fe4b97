//===- EmitCRun.cpp - One plan as a function of C -------------------------===//

#include "EmitCRun.h"

#include "EmitCSizes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace accy::runtime;
using llvm::formatv;

namespace {
struct RunEmitter {
  std::string getAddress(BufferRef buffer);
  std::string getBytes(BufferRef buffer);
  void emitMap(size_t number, const TensorMap &map);
  void emitCondition(const Launch &launch, std::span<const std::string> grid);
  void emitLaunch(size_t index);
  /// Into a variable `value`.
  void emitRead(BufferRef buffer, int bits);
  void emitSteps(const Steps &steps);
  void emitStep(const Step &step);

  mlir::raw_indented_ostream &os;
  const Plan &plan;
  accy::CSizes &sizes;
};
} // namespace

std::string RunEmitter::getAddress(BufferRef buffer) {
  size_t number = buffer.index,
         arena = plan.arguments.size() + plan.results.size();
  if (buffer.kind == BufferRef::Kind::Slot)
    return formatv("buffers[{0}] + {1}", arena,
                   plan.slotsAtLaunch.empty()
                       ? std::to_string(plan.slots[number].offset)
                       : sizes.get(plan.slotsAtLaunch[number][0]));
  if (buffer.kind == BufferRef::Kind::Constant)
    return formatv("buffers[{0}] + {1}", arena + 1,
                   plan.constants[number].offset);
  if (buffer.kind == BufferRef::Kind::Result)
    number =
        plan.results[number].aliases.value_or(plan.arguments.size() + number);
  return formatv("buffers[{0}]", number);
}

std::string RunEmitter::getBytes(BufferRef buffer) {
  size_t number = buffer.index;
  switch (buffer.kind) {
  case BufferRef::Kind::Argument:
    return sizes.getBytes(plan.arguments[number]);
  case BufferRef::Kind::Result:
    return sizes.getBytes(plan.results[number].type);
  case BufferRef::Kind::Slot:
    return plan.slotsAtLaunch.empty()
               ? std::to_string(plan.slots[number].bytes)
               : sizes.get(plan.slotsAtLaunch[number][1]);
  case BufferRef::Kind::Constant:
    break;
  }
  return std::to_string(plan.constants[number].bytes);
}

/// Whether it is no literal, which a C compiler would warn of in a condition.
static bool varies(const std::string &value) {
  return value[0] != '-' && !llvm::isDigit(value[0]);
}

void RunEmitter::emitMap(size_t number, const TensorMap &map) {
  std::string address = getAddress(map.buffer) + " + " +
                        sizes.get(map.offsetAtLaunch, map.offset);
  std::vector<std::string> extents = sizes.get(map.sizesAtLaunch, map.sizes);
  std::vector<std::string> strides =
      sizes.get(map.stridesAtLaunch, map.strides);
  if (plan.isSymbolic()) {
    // As in the runtime, an empty map becomes one element that lies nowhere.
    std::string isEmpty = "is_empty_" + std::to_string(number);
    os << "int " << isEmpty << " = (" << getBytes(map.buffer) << " == 0)";
    for (std::string &extent : extents) {
      os << " | (" << extent << " <= 0)";
      extent = formatv("{0} ? 1 : {1}", isEmpty, extent);
    }
    os << ";\n";
    for (std::string &stride : strides)
      stride = formatv("{0} ? 16 : {1}", isEmpty, stride);
    address = formatv("{0} ? 256 : {1}", isEmpty, address);
  }
  os << formatv(
      "ACCY_TRY(cuTensorMapEncodeTiled(\n"
      "    &maps[{0}], CU_TENSOR_MAP_DATA_TYPE_{1}, {2},\n"
      "    (void *)(uintptr_t)({3}), (cuuint64_t[5]){{{4}},\n"
      "    (cuuint64_t[5]){{{5}}, (cuuint32_t[5]){{{6}},\n"
      "    (cuuint32_t[5]){{1, 1, 1, 1, 1}, CU_TENSOR_MAP_INTERLEAVE_NONE,\n"
      "    CU_TENSOR_MAP_SWIZZLE_{7}, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,\n"
      "    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));\n",
      number,
      map.roundsToTf32 ? "TFLOAT32"
                       : "UINT" + std::to_string(8 * map.elementBytes),
      extents.size(), address, llvm::join(extents, ", "),
      strides.empty() ? "0" : llvm::join(strides, ", "),
      llvm::make_range(map.box.begin(), map.box.end()),
      map.swizzle ? std::to_string(map.swizzle) + "B" : "NONE");
}

/// Opens the `if` of a launch that may be skipped, and has the run refuse,
/// before its first launch, a grid that is too large.
void RunEmitter::emitCondition(const Launch &launch,
                               std::span<const std::string> grid) {
  std::vector<std::string> factors, mistakes;
  if (launch.when)
    factors.push_back(sizes.get(*launch.when) + " != 0");
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    if (varies(grid[axis]) || grid[axis] == "0")
      factors.push_back(grid[axis] + " != 0");
    if (varies(grid[axis]))
      mistakes.push_back(formatv("{0} < 0 || {0} > {1}", grid[axis],
                                 axis == 0 ? "INT32_MAX" : "65535"));
  }
  std::string condition = llvm::join(factors, " && ");
  if (!mistakes.empty())
    sizes.refuse(
        formatv("{0} && ({1})", condition, llvm::join(mistakes, " || ")));
  if (!factors.empty())
    os << "if (" << condition << ") ";
}

void RunEmitter::emitLaunch(size_t index) {
  const Launch &launch = plan.launches[index];
  std::vector<std::string> grid =
      sizes.get(launch.gridAtLaunch ? *launch.gridAtLaunch
                                    : std::span<const Expression>(),
                launch.grid);
  if (plan.isSymbolic())
    emitCondition(launch, grid);
  auto scope = os.scope("{\n", "}\n");
  // C has no empty arrays, so each has a last element to spare.
  os << "CUdeviceptr addresses[] = {";
  for (BufferRef buffer : launch.arguments)
    os << getAddress(buffer) << ", ";
  for (const Expression &scalar : launch.scalars)
    os << "(CUdeviceptr)" << sizes.get(scalar) << ", ";
  os << "0};\n";
  if (!launch.tensorMaps.empty())
    os << "CUtensorMap maps[" << launch.tensorMaps.size() << "];\n";
  os << "void *parameters[] = {";
  size_t words = launch.arguments.size() + launch.scalars.size();
  for (size_t number = 0; number < words; ++number)
    os << "&addresses[" << number << "], ";
  for (size_t number = 0; number < launch.tensorMaps.size(); ++number)
    os << "&maps[" << number << "], ";
  os << "&addresses[" << words << "]};\n";
  for (auto [number, map] : llvm::enumerate(launch.tensorMaps))
    emitMap(number, map);
  os << "ACCY_TRY(cuLaunchKernel(kernels[" << index << "], ";
  for (const std::string &size : grid)
    os << (launch.gridAtLaunch ? "(unsigned)" : "") << size << ", ";
  for (int64_t size : launch.block)
    os << size << ", ";
  os << launch.sharedBytes << ", stream, parameters, NULL));\n";
}

void RunEmitter::emitRead(BufferRef buffer, int bits) {
  os << formatv("uint{0}_t value = 0;\n"
                "ACCY_TRY(cuMemcpyDtoHAsync(&value, {1}, sizeof value, "
                "stream));\n"
                "ACCY_TRY(cuStreamSynchronize(stream));\n",
                bits, getAddress(buffer));
}

void RunEmitter::emitStep(const Step &step) {
  if (step.kind == Step::Kind::Launch)
    return emitLaunch(step.number);
  if (step.kind == Step::Kind::Repeat) {
    os << formatv("for (int64_t trip = 0; trip < {0}; ++trip) ",
                  sizes.get(step.numberAtLaunch, step.number));
    auto scope = os.scope("{\n", "}\n");
    return emitSteps(step.blocks[0]);
  }
  bool isLoop = step.kind == Step::Kind::While;
  auto scope = os.scope(isLoop ? "for (;;) {\n" : "{\n", "}\n");
  if (isLoop)
    emitSteps(step.blocks[0]);
  emitRead(step.buffer, isLoop ? 8 : 32);
  if (isLoop) {
    os << "if (!value) break;\n";
    return emitSteps(step.blocks[1]);
  }
  for (auto [number, block] : llvm::enumerate(step.blocks)) {
    os << (number > 0 ? "else " : "");
    if (number + 1 < step.blocks.size())
      os << "if (value == " << number << ") ";
    auto branch = os.scope("{\n", "}\n");
    emitSteps(block);
  }
}

void RunEmitter::emitSteps(const Steps &steps) {
  for (const Step &step : steps)
    emitStep(step);
}

void accy::emitRun(mlir::raw_indented_ostream &os, const Plan &plan) {
  size_t first = plan.arguments.size() + plan.results.size() + 2;
  std::vector<std::string> symbols(plan.symbols.size());
  for (auto [number, symbol] : llvm::enumerate(symbols))
    symbol = formatv("(int64_t)buffers[{0}]", first + number);
  CSizes sizes(plan, std::move(symbols));
  sizes.refuseUnmetRequirements();

  // Only the launches tell which sizes must be computed before them.
  std::string launches;
  llvm::raw_string_ostream plain(launches);
  mlir::raw_indented_ostream indented(plain);
  RunEmitter emitter{indented, plan, sizes};
  emitter.emitSteps(plan.steps);
  for (size_t index = 0; plan.steps.empty() && index < plan.launches.size();
       ++index)
    emitter.emitLaunch(index);
  if (plan.assertions) {
    emitter.emitRead(plan.assertions->flag, 32);
    indented << formatv("if (value < {0}) return CUDA_ERROR_ASSERT;\n",
                        plan.assertions->messages.size());
  }
  os << sizes.getStatements() << launches << "return CUDA_SUCCESS;\n";
}
