//===- Symbols.h - Finds the symbols of a program with dynamic dimensions -===//
//
// Each `?` of an argument starts as a symbol of its own. The flags and the
// program then tell *facts*, each of which narrows a symbol, replaces it, or is
// left for each call to check:
//
//   u == v         v is u
//   u % 8 == 0     u has the divisor 8
//   u - 1 is 'b'   u is b + 1
//   u + v <= 100   a requirement, which the typical sizes are made to meet
//
// What an import has built holds the symbols as they were, so it starts again
// until a round teaches nothing new.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_CONVERSION_SYMBOLS_H
#define ACCY_CONVERSION_SYMBOLS_H

#include "Accy/Dialect/Accy/Symbolic.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringMap.h"

namespace accy {

/// Each method that fails has emitted an error.
class Symbols {
public:
  using Function = mlir::OwningOpRef<mlir::func::FuncOp>;

  /// Gives what `import` makes of `entry` once the symbols are settled, with
  /// its arguments' sizes and its requirements, or null after an error.
  /// `bounds` is the text of --bound.
  static Function settle(mlir::func::FuncOp entry, llvm::StringRef bounds,
                         llvm::function_ref<Function(Symbols &)> import);

  bool empty() const { return entries.empty(); }
  /// Of an argument of the entry that is a ranked tensor.
  const Sizes &getArgument(unsigned number) const { return arguments[number]; }
  /// Whether each of its symbols has been given a bound.
  bool isBounded(const Size &size) const;
  /// Whether it is known, or required, not to be negative.
  bool holds(const Size &size) const;

  /// Fails if there are symbols, and the op of the source names its own.
  mlir::LogicalResult checkUnnamed(mlir::Operation *op) const;

  /// The size must not be negative. `message` tells a caller what is wrong.
  mlir::LogicalResult require(mlir::Location loc, const Size &size,
                              const llvm::Twine &message);
  mlir::LogicalResult equate(mlir::Location loc, const Size &lhs,
                             const Size &rhs, const llvm::Twine &message);
  /// Makes the size a symbol of that name, and says whether it became one.
  bool name(llvm::StringRef name, const Size &size);

private:
  struct Entry {
    /// The symbol itself, until it is replaced.
    Size value;
    size_t number;
    bool isBounded, isNamed;
  };
  struct Flag {
    unsigned argument, dimension;
    Symbol wanted;
  };

  // Rounds.cpp

  mlir::LogicalResult addArguments(mlir::func::FuncOp entry);
  mlir::LogicalResult addFlags(mlir::func::FuncOp entry, llvm::StringRef text);
  mlir::LogicalResult applyFlag(mlir::Location loc, const Flag &flag);
  mlir::LogicalResult startRound(mlir::func::FuncOp entry);
  mlir::LogicalResult checkBounded(mlir::func::FuncOp entry) const;
  void annotate(mlir::func::FuncOp function) const;

  // Facts.cpp

  Size resolve(const Size &size) const;
  /// The best one to replace comes first.
  llvm::SmallVector<Symbol> rankSymbols(const Size &size) const;
  Size add(const Symbol &symbol, bool isBounded, bool isNamed);
  void define(llvm::StringRef name, const Size &value);
  /// False if that leaves it no value.
  bool narrow(Symbol symbol);
  bool introduce(const std::string &name, const Size &size, int64_t divisor,
                 const Symbol &old, bool isNamed);
  /// Replaces one of its symbols so that the size is 0, if one can be.
  bool eliminate(const Size &zero);
  mlir::LogicalResult requireMultiple(mlir::Location loc, Size size,
                                      int64_t divisor,
                                      const llvm::Twine &message);

  // Typicals.cpp

  /// Changes typical values until the size is not negative at them. False if
  /// none are found that also suit what is required.
  bool makeTypical(const Size &size);
  std::optional<llvm::SmallVector<Symbol>>
  moveTypicals(const Size &size, llvm::ArrayRef<Symbol> symbols,
               bool rises) const;

  llvm::StringMap<Entry> entries;
  llvm::SmallVector<Sizes, 0> arguments;
  llvm::SmallVector<Flag, 0> flags;
  /// Those of this round, and those of any.
  Requirements requirements;
  Sizes everRequired;
  bool hasChanged = false;
  /// Whether what made the typical values what they are may be gone.
  bool hasReplaced = false;
};

} // namespace accy

#endif // ACCY_CONVERSION_SYMBOLS_H
