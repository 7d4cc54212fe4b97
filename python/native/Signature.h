//===- Signature.h - What the arrays of a call must be --------------------===//

#ifndef ACCY_PYTHON_SIGNATURE_H
#define ACCY_PYTHON_SIGNATURE_H

#include "Accy/Runtime/Sizes.h"
#include "Arrays.h"

namespace accy::python {

/// What an array must be, for its memory to be an argument or a result.
struct Slot {
  enum class Kind : uint8_t {
    Static,
    /// A scalar argument, which has no memory.
    Scalar,
    /// Its sizes are those of a call.
    Dynamic,
    /// The same, as a row of bytes: the arena, or packed integers.
    DynamicBytes,
  };

  std::vector<int64_t> shape;
  /// In elements: those of a dense array, with its dimensions in any order.
  std::vector<int64_t> strides;
  nb::dlpack::dtype dtype;
  int64_t bytes = 0;
  Kind kind = Kind::Static;
  /// For each dimension of a dynamic tensor of the plan, that of the array.
  std::vector<size_t> order = {};
};

struct Signature {
  /// The arguments, the results, and perhaps the arena.
  std::vector<Slot> slots;
  size_t numArguments = 0;
  /// Whether PyTorch owns the stream and all arrays, and so keeps them in order
  /// and alive as for its own kernels.
  bool isPyTorchs = false;
  /// How many of the first results are new tensors, which cannot be lazy.
  size_t numFresh = 0;

  // These are set only for a symbolic program.
  std::optional<runtime::SizeSolver> solver = std::nullopt;
  size_t numResults = 0;
  /// The slots of the arguments that are not static, and what to call them.
  std::vector<std::pair<size_t, std::string>> sources = {};
};

/// A symbolic signature at the sizes of one call.
struct CallSizes {
  int64_t getBytes(size_t slot) const;
  /// Gives the signature's own slot if that is static, and else `scratch`.
  const Slot &getSlot(size_t slot, Slot &scratch) const;

  const Signature &signature;
  runtime::Sizes sizes;
};

} // namespace accy::python

#endif // ACCY_PYTHON_SIGNATURE_H
