//===- Words.h - Users' names as identifiers ------------------------------===//

#ifndef ACCY_SUPPORT_WORDS_H
#define ACCY_SUPPORT_WORDS_H

#include "llvm/ADT/StringExtras.h"

namespace accy {

/// The runs of ASCII letters and digits in a name, joined by underscores.
inline std::string getWords(llvm::StringRef name) {
  llvm::SmallVector<llvm::StringRef> words;
  while (!(name = name.drop_until(llvm::isAlnum)).empty())
    name = name.drop_front(
        words.emplace_back(name.take_while(llvm::isAlnum)).size());
  return llvm::join(words, "_");
}

} // namespace accy

#endif // ACCY_SUPPORT_WORDS_H
