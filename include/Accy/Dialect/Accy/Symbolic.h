//===- Symbolic.h - Sizes and coverages in the IR -------------------------===//

#ifndef ACCY_DIALECT_ACCY_SYMBOLIC_H
#define ACCY_DIALECT_ACCY_SYMBOLIC_H

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Accy/Coverage.h"

#include "mlir/IR/BuiltinOps.h"

namespace accy {

using Sizes = llvm::SmallVector<Size>;

/// A constant size is a plain integer.
mlir::Attribute getSizeAttr(mlir::MLIRContext *context, const Size &size);
mlir::ArrayAttr getSizesAttr(mlir::MLIRContext *context,
                             llvm::ArrayRef<Size> sizes);
mlir::ArrayAttr getCoveragesAttr(mlir::MLIRContext *context,
                                 llvm::ArrayRef<Coverage> coverages);

/// Each gives nothing for any other attribute, or for none.
std::optional<Size> readSize(mlir::Attribute attribute);
std::optional<Sizes> readSizes(mlir::Attribute attribute);
std::optional<Coverages> readCoverages(mlir::Attribute attribute);

/// Those of the dimensions that a hero combines along, in the order of its own
/// list. For attention they are the keys, and then a gradient's queries or a
/// split's parts. For a convolution they are the kernel's features and taps.
llvm::SmallVector<int64_t> getCombinedExtents(mlir::Operation *hero);
/// The `accy.within` of a hero, which is whole if it has none.
Coverages getWithin(mlir::Operation *hero);
bool hasWithin(mlir::Operation *hero);
/// The operand that `accy.reads` speaks of.
mlir::OpOperand &getReadOperand(mlir::Operation *op);
/// Sets an attribute to the coverages, or removes it if all are whole.
void setCoverages(mlir::Operation *op, llvm::StringRef name,
                  llvm::ArrayRef<Coverage> coverages);

/// Replaces the symbols in the attributes of `op`, and of all inside it.
void substituteSymbols(mlir::Operation *op,
                       llvm::function_ref<Size(const Symbol &)> replace);

/// A call is refused, with the message, unless the size is 0 or more.
struct Requirement {
  Size size;
  std::string message;
};
using Requirements = llvm::SmallVector<Requirement, 0>;

mlir::ArrayAttr getRequirementsAttr(mlir::MLIRContext *context,
                                    llvm::ArrayRef<Requirement> requirements);
std::optional<Requirements> readRequirements(mlir::Attribute attribute);

/// What callers see of a program whose tensors are at their bounds.
struct Signature {
  struct Tensor {
    Coverages dimensions;
    /// Set for a scalar argument.
    std::optional<Size> value = std::nullopt;

    /// Its shape, or its value.
    Sizes getSizes() const;
  };
  llvm::SmallVector<Tensor, 0> arguments, results;
  Requirements requirements;

  static std::optional<Signature> read(mlir::Attribute attribute);
  /// That of the module around `op`. A static program has none.
  static std::optional<Signature> find(mlir::Operation *op);
  mlir::Attribute getAttribute(mlir::MLIRContext *context) const;
  /// In the order in which the arguments name them.
  llvm::SmallVector<Symbol> getSymbols() const;
};

/// Whether `op` is, or is in, a module that has a signature.
bool isSymbolic(mlir::Operation *op);
/// Whether a function of the module has symbols that accy-bound-sizes has yet
/// to see.
bool hasUnboundSizes(mlir::Operation *module);

} // namespace accy

#endif // ACCY_DIALECT_ACCY_SYMBOLIC_H
