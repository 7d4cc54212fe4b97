//===- Plan.h - What to allocate and launch: plan.json --------------------===//

#ifndef ACCY_RUNTIME_PLAN_H
#define ACCY_RUNTIME_PLAN_H

#include "Accy/Runtime/Result.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace accy::runtime {

/// The newest format. A plan is printed in the oldest one that can hold it.
constexpr int64_t kPlanFormatVersion = 2;
/// Slots and constants start at multiples of this.
constexpr int64_t kRangeAlignment = 256;

enum class DType : uint8_t {
  I1,
  I8,
  I16,
  I32,
  I64,
  UI8,
  UI16,
  UI32,
  UI64,
  F8E4M3FN,
  F8E5M2,
  F16,
  BF16,
  F32,
  F64,
  /// These two lie two to a byte, with the first in the low bits.
  I4,
  UI4,
};

/// Takes MLIR's spelling, such as "ui8" or "f8E4M3FN".
std::optional<DType> parseDType(std::string_view name);
std::string_view getName(DType dtype);
/// Of an element on its own, so an i1 or an i4 takes a byte.
int64_t getByteWidth(DType dtype);
inline bool isPacked(DType dtype) {
  return dtype == DType::I4 || dtype == DType::UI4;
}

/// A size or an integer that each call chooses. It is the value of a scalar
/// argument, or is solved from a dimension of an argument, which must be affine
/// in it, given the symbols that are solved before it.
struct Symbol {
  std::string name;
  /// It is a multiple of `divisor`, from `least` to `bound`.
  int64_t least = 0, bound = 0, divisor = 1;
  /// One such value, for which the kernels are tuned.
  int64_t typical = 0;

  bool operator==(const Symbol &) const = default;
};

/// An integer that is known only at launch.
struct Expression {
  enum class Kind : uint8_t {
    Constant,
    /// How many the GPU has. Only a launch may ask.
    Multiprocessors,
    /// That of the number `constant`.
    Symbol,
    // These have two operands.
    Add,
    Multiply,
    CeilDivide,
    Min,
    Max,
    // These two round down.
    FloorDivide,
    Modulo,
  };

  Kind kind = Kind::Constant;
  int64_t constant = 0;
  std::vector<Expression> operands = {};

  /// Nothing if it is malformed, overflows or divides by zero. A product with 0
  /// is 0 all the same.
  std::optional<int64_t> evaluate(int64_t multiprocessors,
                                  std::span<const int64_t> symbols = {}) const;
  bool operator==(const Expression &) const = default;
};

/// What the symbols of every call must meet.
struct Requirement {
  Expression atLeastZero;
  std::string message;

  bool operator==(const Requirement &) const = default;
};

/// A dense, row-major tensor.
struct TensorType {
  DType dtype = DType::F32;
  std::vector<int64_t> shape;
  /// Empty if the shape is static, or else one for each dimension.
  std::vector<Expression> sizes = {};
  /// The lone symbol of a *scalar argument*: an integer of rank 0 that the host
  /// gives by value. It has no buffer, and so no bytes.
  std::optional<Expression> value = std::nullopt;

  int64_t getBytes() const;
  /// In elements. An empty tensor's are all 0.
  std::vector<int64_t> getStrides() const;
  /// As MLIR prints it, such as "tensor<3x4xf32>" or "tensor<?x4xf32>".
  std::string str() const;
  bool operator==(const TensorType &) const = default;
};

struct PlanResult {
  TensorType type;
  /// The argument whose buffer this result is.
  std::optional<size_t> aliases;

  bool operator==(const PlanResult &) const = default;
};

/// A part of the arena, or of constants.bin.
struct ByteRange {
  int64_t offset = 0;
  int64_t bytes = 0;

  bool operator==(const ByteRange &) const = default;
};

/// The buffer whose address one kernel parameter holds.
struct BufferRef {
  enum class Kind : uint8_t { Argument, Result, Slot, Constant };

  Kind kind = Kind::Argument;
  size_t index = 0;

  bool operator==(const BufferRef &) const = default;
};

/// How TMA copies see a part of a buffer. Dimensions are innermost first.
struct TensorMap {
  BufferRef buffer;
  /// In bytes.
  int64_t offset = 0;
  int64_t elementBytes = 0;
  std::vector<int64_t> sizes;
  /// In bytes, for all dimensions but the innermost, which is dense.
  std::vector<int64_t> strides;
  /// The sizes of what one copy moves.
  std::vector<int64_t> box;
  /// 0, 32, 64 or 128 bytes.
  int64_t swizzle = 0;
  /// Whether the elements are f32, which a load rounds to tf32.
  bool roundsToTf32 = false;
  /// Each is empty if static. Where a size comes to 0 or less, or the buffer is
  /// empty, the kernel must copy nothing with this map.
  std::optional<Expression> offsetAtLaunch = std::nullopt;
  std::vector<Expression> sizesAtLaunch = {}, stridesAtLaunch = {};

  bool operator==(const TensorMap &) const = default;
};

struct Launch {
  std::string kernel;
  /// The kind of work, such as "ffn".
  std::string kind;
  std::array<int64_t, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> block = {1, 1, 1};
  /// Dynamic shared memory.
  int64_t sharedBytes = 0;
  std::vector<BufferRef> arguments;
  /// The parameters that follow the addresses of `arguments`, and `scalars`.
  std::vector<TensorMap> tensorMaps = {};
  /// If set, this is the grid that is launched, and `grid` is its value on the
  /// target's typical GPU. With symbols it may have a 0, which skips the
  /// launch.
  std::optional<std::array<Expression, 3>> gridAtLaunch = std::nullopt;
  /// It may start before the launch before it ends, since its kernel waits for
  /// that itself.
  bool isDependent = false;
  /// Parameters of 64 bits, which follow the addresses of `arguments`.
  std::vector<Expression> scalars = {};
  /// If set, this launch is a *variant*, which is skipped where this is 0.
  /// Nothing else of a skipped launch need be valid.
  std::optional<Expression> when = std::nullopt;

  bool operator==(const Launch &) const = default;
};

struct Step;
using Steps = std::vector<Step>;

/// A launch, a loop or a branch.
struct Step {
  enum class Kind : uint8_t {
    /// That of this `number`.
    Launch,
    /// Its one block, `number` times.
    Repeat,
    /// Its first block, and then the second one and all again, until the first
    /// leaves a zero in the byte at `buffer`.
    While,
    /// The block that the i32 at `buffer` names, or else the last.
    Case,
  };
  Kind kind = Kind::Launch;
  int64_t number = 0;
  BufferRef buffer = {};
  std::vector<Steps> blocks = {};
  /// For a repeat in a symbolic plan. It makes no trip where this is negative.
  std::optional<Expression> numberAtLaunch = std::nullopt;

  bool operator==(const Step &) const = default;
};

/// What a run does at each step.
struct PlanVisitor {
  std::function<Status(size_t index)> launch;
  /// Gives the start of a buffer, as the launches so far leave it.
  std::function<Status(BufferRef buffer, void *to, size_t bytes)> read = {};
  /// Those of the call.
  std::span<const int64_t> symbols = {};
};

/// What the program asserts about its data.
struct Assertions {
  /// An i32, which a run leaves at the number of the first message whose
  /// assertion failed, or else past the last.
  BufferRef flag;
  std::vector<std::string> messages = {};

  bool operator==(const Assertions &) const = default;
};

struct Plan {
  std::string target;
  /// The name and version of each stage of the compiler, in order.
  std::vector<std::pair<std::string, int64_t>> stages;
  std::vector<TensorType> arguments;
  std::vector<PlanResult> results;
  int64_t arenaBytes = 0;
  /// Slots overlap where the arena is reused.
  std::vector<ByteRange> slots;
  std::vector<ByteRange> constants;
  std::vector<Launch> launches;
  /// The arguments that the caller gives up, for results to take their place.
  std::vector<size_t> donatedArguments = {};
  /// If there are none, each launch runs once, in order.
  Steps steps = {};
  std::optional<Assertions> assertions = std::nullopt;

  /// Whether a step depends on data.
  bool isSteered() const;
  /// Whether a run has to wait for the device, to steer or to read the flag.
  bool waits() const { return isSteered() || assertions; }
  Status follow(const PlanVisitor &visitor) const;

  /// The function that it was compiled from.
  std::string entry = "main";
  /// Empty, or one for each, which may be empty.
  std::vector<std::string> argumentNames = {}, resultNames = {};
  /// For messages, such as "argument 1 ('x')".
  std::string describeArgument(size_t index) const;

  /// If there are any, the plan's plain numbers are those at their typical
  /// values, and Sizes.h gives those of a call. If not, the rest is empty too.
  std::vector<Symbol> symbols = {};
  std::vector<Requirement> requirements = {};
  std::optional<Expression> arenaBytesAtLaunch = std::nullopt;
  /// Empty, or the offset and the bytes of each slot.
  std::vector<std::array<Expression, 2>> slotsAtLaunch = {};
  bool isSymbolic() const { return !symbols.empty(); }

  bool operator==(const Plan &) const = default;
};

/// Computes the plain numbers of a symbolic plan from its expressions. One that
/// is negative or has no value becomes 0. The default is an H100 SXM, since
/// only Hopper's grids ask for multiprocessors.
Status fillTypicalValues(Plan &plan, int64_t multiprocessors = 132);

/// Checks that every size is in range and every reference leads somewhere.
Status verifyPlan(const Plan &plan);

/// Reads and verifies the text of plan.json.
Result<Plan> parsePlan(std::string_view text);

std::string printPlan(const Plan &plan);

} // namespace accy::runtime

#endif // ACCY_RUNTIME_PLAN_H
