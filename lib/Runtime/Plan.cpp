//===- Plan.cpp - The types of a plan, and its rules ----------------------===//

#include "Accy/Runtime/Plan.h"

#include "LaunchTable.h"

#include <algorithm>
#include <limits>

using namespace accy::runtime;

namespace {
struct DTypeInfo {
  std::string_view name;
  int64_t bytes;
};
} // namespace

/// In the order of DType.
static constexpr DTypeInfo kDTypes[] = {
    {"i1", 1},     {"i8", 1},   {"i16", 2},  {"i32", 4},  {"i64", 8},
    {"ui8", 1},    {"ui16", 2}, {"ui32", 4}, {"ui64", 8}, {"f8E4M3FN", 1},
    {"f8E5M2", 1}, {"f16", 2},  {"bf16", 2}, {"f32", 4},  {"f64", 8},
    {"i4", 1},     {"ui4", 1},
};
static_assert(std::size(kDTypes) == static_cast<size_t>(DType::UI4) + 1);

std::optional<DType> accy::runtime::parseDType(std::string_view name) {
  if (name.starts_with("si"))
    name.remove_prefix(1);
  const DTypeInfo *found = std::ranges::find(kDTypes, name, &DTypeInfo::name);
  if (found == std::end(kDTypes))
    return std::nullopt;
  return static_cast<DType>(found - kDTypes);
}

std::string_view accy::runtime::getName(DType dtype) {
  return kDTypes[static_cast<size_t>(dtype)].name;
}

int64_t accy::runtime::getByteWidth(DType dtype) {
  return kDTypes[static_cast<size_t>(dtype)].bytes;
}

static bool isEmpty(const TensorType &type) {
  return std::ranges::count(type.shape, 0) > 0;
}

int64_t TensorType::getBytes() const {
  if (isEmpty(*this) || value)
    return 0;
  int64_t bytes = getByteWidth(dtype);
  for (int64_t size : shape)
    if (__builtin_mul_overflow(bytes, size, &bytes))
      return std::numeric_limits<int64_t>::max();
  return isPacked(dtype) ? bytes - bytes / 2 : bytes;
}

std::vector<int64_t> TensorType::getStrides() const {
  std::vector<int64_t> strides(shape.size());
  int64_t stride = isEmpty(*this) ? 0 : 1;
  for (size_t d = shape.size(); d-- > 0;) {
    strides[d] = stride;
    stride *= shape[d];
  }
  return strides;
}

std::string TensorType::str() const {
  std::string text = "tensor<";
  for (size_t d = 0; d < shape.size(); ++d) {
    bool isDynamic =
        d < sizes.size() && sizes[d].kind != Expression::Kind::Constant;
    text += (isDynamic ? "?" : std::to_string(shape[d])) + "x";
  }
  return text.append(getName(dtype)) + ">";
}

static Status verifyType(const TensorType &type, std::string_view role,
                         size_t index) {
  if (std::ranges::any_of(type.shape, [](int64_t size) { return size < 0; }))
    return makeError(role, " ", index, " has a negative size");
  if (!isByteCount(type.getBytes()))
    return makeError(role, " ", index, " is past the limit of 2^60 bytes");
  return {};
}

static Status verifySignature(const Plan &plan) {
  for (size_t i = 0; i < plan.arguments.size(); ++i)
    ACCY_TRY(verifyType(plan.arguments[i], "argument", i));
  for (size_t argument : plan.donatedArguments)
    if (argument >= plan.arguments.size())
      return makeError("the donated argument ", argument, " does not exist");
  for (size_t i = 0; i < plan.results.size(); ++i) {
    const auto &[type, aliases] = plan.results[i];
    ACCY_TRY(verifyType(type, "result", i));
    if (!aliases)
      continue;
    if (*aliases >= plan.arguments.size())
      return makeError("result ", i, " aliases argument ", *aliases,
                       ", which does not exist");
    const TensorType &argument = plan.arguments[*aliases];
    if (!plan.isSymbolic() && argument.getBytes() != type.getBytes())
      return makeError("result ", i, ", a ", type.str(), ", aliases a ",
                       argument.str(), " of another size");
  }
  return {};
}

Status accy::runtime::verifyRange(ByteRange range, std::string_view role,
                                  size_t index) {
  if (!isByteCount(range.offset) || !isByteCount(range.bytes))
    return makeError(role, " ", index,
                     " has an offset or size outside the limit of 0 to 2^60");
  if (range.offset % kRangeAlignment != 0)
    return makeError(role, " ", index, " is at offset ", range.offset,
                     ", which is not a multiple of ", kRangeAlignment);
  return {};
}

Status accy::runtime::verifySlot(ByteRange slot, size_t index,
                                 int64_t arenaBytes) {
  ACCY_TRY(verifyRange(slot, "slot", index));
  if (int64_t end = slot.offset + slot.bytes; end > arenaBytes)
    return makeError("slot ", index, " ends at byte ", end,
                     ", outside the arena of ", arenaBytes, " bytes");
  return {};
}

static Status verifyArena(const Plan &plan) {
  if (!isByteCount(plan.arenaBytes))
    return makeError("the arena's size is outside the limit of 0 to 2^60");
  for (size_t i = 0; i < plan.slots.size() && !plan.isSymbolic(); ++i)
    ACCY_TRY(verifySlot(plan.slots[i], i, plan.arenaBytes));
  return {};
}

/// The name of a kind of buffer, and how many of them the plan has.
static std::pair<std::string_view, size_t> describe(const Plan &plan,
                                                    BufferRef::Kind kind) {
  switch (kind) {
  case BufferRef::Kind::Argument:
    return {"argument", plan.arguments.size()};
  case BufferRef::Kind::Result:
    return {"result", plan.results.size()};
  case BufferRef::Kind::Slot:
    return {"slot", plan.slots.size()};
  case BufferRef::Kind::Constant:
    return {"constant", plan.constants.size()};
  }
  return {};
}

static Status verifyReference(const Plan &plan, size_t launch,
                              BufferRef buffer) {
  if (auto [role, count] = describe(plan, buffer.kind); buffer.index >= count)
    return makeError("launch ", launch, " uses ", role, " ", buffer.index,
                     ", which does not exist");
  if (buffer.kind == BufferRef::Kind::Argument &&
      plan.arguments[buffer.index].value)
    return makeError("launch ", launch, " uses argument ", buffer.index,
                     ", which is a scalar and has no buffer");
  return {};
}

static int64_t getBytes(const Plan &plan, BufferRef buffer) {
  switch (buffer.kind) {
  case BufferRef::Kind::Argument:
    return plan.arguments[buffer.index].getBytes();
  case BufferRef::Kind::Result:
    return plan.results[buffer.index].type.getBytes();
  case BufferRef::Kind::Slot:
    return plan.slots[buffer.index].bytes;
  case BufferRef::Kind::Constant:
    return plan.constants[buffer.index].bytes;
  }
  return 0;
}

static bool isOneOf(int64_t value, std::initializer_list<int64_t> choices) {
  return std::ranges::count(choices, value) > 0;
}

/// The rules of cuTensorMapEncodeTiled that do not depend on a call's sizes.
/// An error completes "the tensor map ...".
static Status verifyBox(const TensorMap &map) {
  size_t rank = map.sizes.size();
  if (rank < 1 || rank > 5 || map.box.size() != rank ||
      map.strides.size() != rank - 1)
    return makeError("needs 1 to 5 sizes, as many box sizes, and one stride "
                     "fewer");
  if (!isOneOf(map.elementBytes, {1, 2, 4, 8}))
    return makeError("needs elements of 1, 2, 4 or 8 bytes");
  if (map.roundsToTf32 && map.elementBytes != 4)
    return makeError("needs elements of 4 bytes to round them to tf32");
  if (!isOneOf(map.swizzle, {0, 32, 64, 128}))
    return makeError("needs a swizzle of 0, 32, 64 or 128 bytes");
  for (int64_t size : map.box)
    if (size < 1 || size > 256)
      return makeError("needs box sizes from 1 to 256, not ", size);
  int64_t rowBytes = map.box[0] * map.elementBytes;
  if (rowBytes % 16 != 0 || (map.swizzle != 0 && rowBytes > map.swizzle))
    return makeError("needs box rows that are a multiple of 16 bytes and no "
                     "wider than the swizzle, not ",
                     rowBytes, " bytes");
  return {};
}

Status accy::runtime::verifyExtent(const TensorMap &map,
                                   const MapExtent &extent,
                                   int64_t bufferBytes) {
  const auto &[offset, sizes, strides] = extent;
  size_t rank = map.sizes.size();
  if (offset < 0 || offset % 16 != 0)
    return makeError("needs an offset that is a multiple of 16, not ", offset);
  for (int64_t stride : strides)
    if (stride < 0 || stride >= int64_t{1} << 40 || stride % 16 != 0)
      return makeError("needs strides that are multiples of 16 below 2^40, "
                       "not ",
                       stride);
  for (int64_t size : std::span(sizes).first(rank))
    if (size < 1 || size > int64_t{1} << 32)
      return makeError("needs sizes from 1 to 2^32, not ", size);

  int64_t room = bufferBytes - offset;
  for (size_t d = 0; d < rank; ++d) {
    int64_t reach = sizes[0] * map.elementBytes;
    if ((d > 0 &&
         __builtin_mul_overflow(sizes[d] - 1, strides[d - 1], &reach)) ||
        reach > room)
      return makeError("reaches outside its buffer of ", bufferBytes, " bytes");
    room -= reach;
  }
  return {};
}

static Status verifyTensorMap(const Plan &plan, const TensorMap &map) {
  ACCY_TRY(verifyBox(map));
  if (plan.isSymbolic())
    return {};
  MapExtent extent{map.offset};
  std::ranges::copy(map.sizes, extent.sizes.begin());
  std::ranges::copy(map.strides, extent.strides.begin());
  return verifyExtent(map, extent, getBytes(plan, map.buffer));
}

/// The limits of a particular device are left to its driver.
static Status verifyLaunch(const Plan &plan, size_t index) {
  constexpr int64_t kMax = std::numeric_limits<int32_t>::max();
  const Launch &launch = plan.launches[index];
  if (launch.kernel.empty() || launch.kernel.find('\0') != std::string::npos)
    return makeError("launch ", index, " has no valid kernel name");
  bool isGridSymbolic = launch.gridAtLaunch && plan.isSymbolic();
  for (const auto &sizes :
       {isGridSymbolic ? launch.block : launch.grid, launch.block})
    for (int64_t size : sizes)
      if (size < 1 || size > kMax)
        return makeError("launch ", index, " has a grid or block size of ",
                         size, ", outside the limit of 1 to 2^31 - 1");
  if (launch.gridAtLaunch && !isGridSymbolic)
    for (const Expression &size : *launch.gridAtLaunch)
      if (size.evaluate(/*multiprocessors=*/1).value_or(-1) < 0)
        return makeError("launch ", index, " has a grid with no value");
  if (launch.sharedBytes < 0 || launch.sharedBytes > kMax)
    return makeError("launch ", index, " asks for ", launch.sharedBytes,
                     " shared bytes, outside the limit of 0 to 2^31 - 1");
  for (BufferRef buffer : launch.arguments)
    ACCY_TRY(verifyReference(plan, index, buffer));
  for (size_t i = 0; i < launch.tensorMaps.size(); ++i) {
    const TensorMap &map = launch.tensorMaps[i];
    ACCY_TRY(verifyReference(plan, index, map.buffer));
    if (Status status = verifyTensorMap(plan, map); !status)
      return makeError("tensor map ", i, " of launch ", index, " ",
                       status.error().message);
  }
  return {};
}

std::string Plan::describeArgument(size_t index) const {
  std::string text = "argument " + std::to_string(index);
  if (index < argumentNames.size() && !argumentNames[index].empty())
    text += " ('" + argumentNames[index] + "')";
  return text;
}

static Status verifySteps(const Plan &plan, const Steps &steps, int depth) {
  constexpr int kMaxDepth = 64;
  if (depth > kMaxDepth)
    return makeError("loops and branches nest past the limit of ", kMaxDepth);
  for (const auto &[kind, number, buffer, blocks, numberAtLaunch] : steps) {
    bool isCase = kind == Step::Kind::Case;
    if (isCase ? blocks.empty() : blocks.size() != static_cast<size_t>(kind))
      return makeError("a step has the wrong number of blocks");
    if (number < 0 ||
        (kind == Step::Kind::Launch && number >= std::ssize(plan.launches)))
      return makeError("a step names launch ", number,
                       ", which does not exist");
    auto [role, count] = describe(plan, buffer.kind);
    if ((isCase || kind == Step::Kind::While) &&
        (buffer.index >= count || getBytes(plan, buffer) < (isCase ? 4 : 1)))
      return makeError("a step reads ", role, " ", buffer.index,
                       ", which does not exist or is too small");
    for (const Steps &block : blocks)
      ACCY_TRY(verifySteps(plan, block, depth + 1));
  }
  return {};
}

/// Each call checks its own sizes again.
static Status verifyAtTypicalSizes(const Plan &plan) {
  LaunchTable table(plan);
  Result<Sizes> sizes = table.getSolver().solve({}, SizeSolver::Open::Typical);
  // Each symbol is typical on its own, so together they may be no valid call.
  if (sizes)
    ACCY_TRY(table.evaluate(plan, *sizes, /*multiprocessors=*/1));
  return {};
}

Status accy::runtime::verifyPlan(const Plan &plan) {
  if (plan.target.empty())
    return makeError("the target is empty");
  ACCY_TRY(verifySymbols(plan));
  ACCY_TRY(verifySignature(plan));
  ACCY_TRY(verifyArena(plan));
  for (size_t i = 0; i < plan.constants.size(); ++i)
    ACCY_TRY(verifyRange(plan.constants[i], "constant", i));
  for (size_t i = 0; i < plan.launches.size(); ++i)
    ACCY_TRY(verifyLaunch(plan, i));
  if (plan.assertions) {
    BufferRef flag = plan.assertions->flag;
    if (auto [role, count] = describe(plan, flag.kind);
        flag.index >= count || getBytes(plan, flag) < 4)
      return makeError("the flag of the assertions is ", role, " ", flag.index,
                       ", which does not exist or is too small");
  }
  ACCY_TRY(verifySteps(plan, plan.steps, 0));
  return plan.isSymbolic() ? verifyAtTypicalSizes(plan) : Status();
}
