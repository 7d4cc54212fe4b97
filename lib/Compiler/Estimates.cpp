//===- Estimates.cpp - How much work a stage has before it ----------------===//

#include "Estimates.h"

#include "Accy/Analysis/Fingerprint.h"
#include "Accy/Dialect/Accy/Symbolic.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;

namespace {

struct Contents {
  uint64_t ops = 0;
  /// A name for each reference.
  SmallVector<StringAttr> callees;
};

} // namespace

static Contents getContents(Operation *root) {
  constexpr int64_t kElementsPerOp = 1024;
  Contents contents;
  root->walk([&](Operation *op) {
    ++contents.ops;
    op->getAttrDictionary().walk(
        [&](FlatSymbolRefAttr name) {
          contents.callees.push_back(name.getAttr());
        },
        [&](DenseElementsAttr elements) {
          if (!elements.isSplat())
            contents.ops += elements.getNumElements() / kElementsPerOp;
        });
  });
  return contents;
}

uint64_t accy::countOps(ModuleOp module) { return getContents(module).ops; }

uint64_t accy::countSymbolicOps(ModuleOp module) {
  return isSymbolic(module) || hasUnboundSizes(module) ? countOps(module) : 0;
}

uint64_t accy::countInlinedOps(ModuleOp module) {
  llvm::MapVector<StringAttr, Contents> functions;
  for (auto function : module.getOps<SymbolOpInterface>())
    functions[function.getNameAttr()] = getContents(function);

  // Depth first, without recursion. A function is done when it has no callees
  // left, and a recursive call counts what is known so far.
  uint64_t largest = 0;
  DenseSet<StringAttr> entered;
  for (StringAttr root : functions.keys()) {
    SmallVector<StringAttr> stack = {root};
    entered.insert(root);
    while (!stack.empty()) {
      Contents &caller = functions[stack.back()];
      if (caller.callees.empty()) {
        largest = std::max(largest, caller.ops);
        stack.pop_back();
        continue;
      }
      auto *callee = functions.find(caller.callees.back());
      bool isKnown = callee != functions.end();
      if (isKnown && entered.insert(callee->first).second) {
        stack.push_back(callee->first);
        continue;
      }
      if (isKnown)
        caller.ops = llvm::SaturatingAdd(caller.ops, callee->second.ops);
      caller.callees.pop_back();
    }
  }
  return largest;
}

uint64_t accy::countKernelOps(ModuleOp module) {
  uint64_t total = 0;
  llvm::StringSet<> seen;
  module.walk([&](WorkOp work) {
    total = llvm::SaturatingAdd<uint64_t>(total, 1);
    if (!seen.insert(hashCanonicalForm(work)).second)
      return;
    uint64_t ops = getContents(work).ops;
    if (DictionaryAttr schedule = work.getScheduleAttr())
      for (StringRef name : {"vector", "unroll"})
        if (auto factor = schedule.getAs<IntegerAttr>(name))
          ops = llvm::SaturatingMultiply(ops,
                                         factor.getValue().getLimitedValue());
    total = llvm::SaturatingAdd(total, ops);
  });
  return total;
}

uint64_t accy::countThreadOps(ModuleOp module) {
  uint64_t total = countOps(module);
  module.walk([&](gpu::GPUFuncOp kernel) {
    DenseI32ArrayAttr block = kernel.getKnownBlockSizeAttr();
    int64_t threads = block ? std::max(block[0], 1) : 1;
    kernel.walk([&](Operation *op) {
      // A loop only passes tiles on.
      if (isa<RegionBranchOpInterface>(op) ||
          op->hasTrait<OpTrait::IsTerminator>())
        return;
      int64_t elements = 0;
      for (TypeRange types :
           {TypeRange(op->getOperands()), TypeRange(op->getResults())})
        for (Type type : types)
          if (auto tile = dyn_cast<RankedTensorType>(type);
              tile && tile.hasStaticShape())
            elements = std::max(elements, tile.getNumElements());
      if (elements > threads)
        total = llvm::SaturatingMultiplyAdd<uint64_t>(
            getContents(op).ops, elements / threads - 1, total);
    });
  });
  return total;
}
