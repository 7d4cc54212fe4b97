//===- EmitCEntry.h - The functions of C that call one entry --------------===//

#ifndef ACCY_LIB_COMPILER_EMITCENTRY_H
#define ACCY_LIB_COMPILER_EMITCENTRY_H

#include "Accy/Runtime/Plan.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/raw_ostream.h"

namespace accy {

/// A string literal, on several lines if it `wraps`.
void quote(llvm::raw_ostream &os, llvm::StringRef bytes, bool wraps = false);
/// `wanted`, with a number if that is taken.
std::string claim(llvm::StringSet<> &taken, const std::string &wanted);

/// The function `name` runs the entry. If the plan is symbolic, it takes the
/// symbols, and `name_get_sizes` fills a `name_sizes` from them.
class CEntry {
public:
  CEntry(const runtime::Plan &plan, llvm::StringRef prefix, std::string name);
  void declare(llvm::raw_ostream &os) const;
  void define(llvm::raw_ostream &os, size_t number) const;

private:
  /// An argument or a result.
  struct Buffer {
    const runtime::TensorType &type;
    std::string name;
    /// Not if it is a scalar, an alias, or always empty.
    bool hasPointer;
  };

  void nameSymbols(llvm::StringSet<> &taken);
  std::string getSizesSignature() const;
  void defineSizes(llvm::raw_ostream &os) const;

  const runtime::Plan &plan;
  std::string name, comment, signature;
  std::vector<std::string> symbols;
  std::vector<Buffer> buffers;
};

} // namespace accy

#endif // ACCY_LIB_COMPILER_EMITCENTRY_H
