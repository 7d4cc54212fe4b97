//===- Narrowing.h - Symbols that are declared more narrowly --------------===//

#ifndef ACCY_LIB_TRANSFORMS_SYMBOLIC_NARROWING_H
#define ACCY_LIB_TRANSFORMS_SYMBOLIC_NARROWING_H

#include "Accy/Kernels/Kind.h"

#include <list>
#include <map>

namespace accy::symbolic {

/// In elements.
constexpr int64_t kLongestVector = 8;

/// The greatest multiple of the symbol's divisor up to `number`.
int64_t roundDown(int64_t number, const Symbol &symbol);
/// The least positive value, if the symbol has one.
int64_t getFirst(const Symbol &symbol);

/// Declarations that replace those of their names.
class Narrowing {
public:
  /// What holds in every call for which `when` is not 0, with typical sizes
  /// among those.
  static Narrowing assume(const Size &when, Narrowing narrowing = {});
  /// Adds what follows where `when` is not 0. False if it is known to be.
  bool restrict(const Size &when);

  Symbol &operator[](const Symbol &symbol) {
    originals.try_emplace(symbol.name, symbol);
    return symbols.try_emplace(symbol.name, symbol).first->second;
  }
  Size operator()(const Symbol &symbol) const {
    auto found = symbols.find(symbol.name);
    return Size(found == symbols.end() ? symbol : found->second);
  }

  /// Makes the symbol a multiple. False if it is too short to gain from that.
  bool align(const Symbol &symbol, int64_t multiple);
  /// Doubles or halves the greatest typical size that can change, and says
  /// whether one could.
  bool scale(llvm::ArrayRef<Symbol> among, bool grows);
  /// Scales typical sizes until the key's is at `most`, or just under that.
  void approach(const Size &key, int64_t most);
  void applyTo(WorkOp work) const;
  /// The declarations that these replace.
  Narrowing undo() const;

  /// For a key of several symbols, which narrows none of them much.
  std::optional<Interval> keyRange;

private:
  std::map<std::string, Symbol> symbols, originals;
};

/// The works whose schedules are chosen together: those that have rings and
/// share a launch, or on tensors a dynamic input.
llvm::SmallVector<WorkOp> getPeers(WorkOp work);
/// Equal for works that would get the same schedules.
std::string hashWithPeers(WorkOp work);

/// A passing copy of a work and its peers, with narrower symbols.
class NarrowedWork {
public:
  static mlir::FailureOr<NarrowedWork> get(WorkOp work,
                                           const Narrowing &narrowing);

  WorkOp work;
  std::shared_ptr<const WorkShape> shape;

private:
  /// The latest first, so that each is erased before what it uses.
  std::list<mlir::OwningOpRef<mlir::Operation *>> copies;
};

} // namespace accy::symbolic

#endif // ACCY_LIB_TRANSFORMS_SYMBOLIC_NARROWING_H
