//===- Call.h - Binds the arrays of one call ------------------------------===//

#ifndef ACCY_PYTHON_CALL_H
#define ACCY_PYTHON_CALL_H

#include "Program.h"
#include "Signature.h"

#include <set>

namespace accy::python {

/// It binds Accy's own arrays and PyTorch's, if they fit. Python deals with the
/// rest, and with errors. It may run again, on the same memory.
class Call {
public:
  /// `signature` must outlive it, and so must `sizes`, which only a symbolic
  /// one has. None leaves a slot for later.
  Call(const Signature &signature, const nb::list &arrays,
       const CallSizes *sizes);

  /// Whether the array fits its slot as it is, and is now bound.
  bool bind(size_t slot, nb::handle array);
  /// Binds dense memory, which is on the host if there is no `gpu`.
  void bindAddress(size_t slot, uintptr_t address, std::optional<int> gpu,
                   nb::handle owner, bool isReadOnly);
  /// Binds a result to the memory of the `donated` argument if that can be
  /// written, or else to new memory.
  Memory provideResult(size_t slot, const Program &program, uintptr_t stream,
                       std::optional<size_t> donated);
  /// The slots of two results that overlap, if there are such.
  std::optional<std::pair<size_t, size_t>> findOverlappingResults() const;

  /// That of the library whose tensors are bound, or else the default one.
  uintptr_t getCurrentStream() const;
  void run(const Program &program, uintptr_t stream, Replay *replay,
           double *seconds) const;

  /// The slots whose arrays did not fit, in the constructor.
  std::vector<size_t> misfits;
  std::set<int> gpus;

private:
  /// It is valid until the next call.
  const Slot &getSlot(size_t slot);
  int64_t getBytes(size_t slot) const;
  bool bindTensor(size_t slot, nb::handle tensor);
  std::vector<CUstream> getProducers() const;

  const Signature &signature;
  const CallSizes *sizes;
  Slot dynamicSlot;
  std::vector<Buffer> buffers;
  std::vector<nb::object> owners;
  /// The libraries that have tensors on a GPU.
  std::set<const ExchangeApi *> libraries;

  /// What is known of the last type of array, since most arrays share theirs.
  nb::object type;
  const ExchangeApi *api = nullptr;
  nb::object isNegated;
};

} // namespace accy::python

#endif // ACCY_PYTHON_CALL_H
