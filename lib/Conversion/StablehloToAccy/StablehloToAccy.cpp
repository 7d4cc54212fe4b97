//===- StablehloToAccy.cpp - Leaves a module with one function of Accy ----===//

#include "Accy/Conversion/Frontend.h"
#include "Accy/Conversion/Importing.h"
#include "Accy/Support/AttributeNames.h"
#include "Importer.h"
#include "Nibbles.h"

namespace accy {
#define GEN_PASS_DEF_CONVERTSTABLEHLOTOACCY
#include "Accy/Conversion/Frontend.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

FailureOr<func::FuncOp> accy::findEntry(ModuleOp module, StringRef requested) {
  SmallVector<func::FuncOp> visible;
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    if (function.getName() == (requested.empty() ? "main" : requested))
      return function;
    if (function.isPublic())
      visible.push_back(function);
  }
  if (!requested.empty())
    return emitError(module.getLoc(), "there is no function @") << requested;
  if (visible.empty())
    return emitError(module.getLoc(), "there is no public function to compile");
  if (visible.size() > 1)
    return emitError(module.getLoc(), "there are ")
           << visible.size()
           << " public functions and no @main; name one as the entry";
  return visible.front();
}

void accy::noteNames(ModuleOp module, func::FuncOp entry) {
  auto note = [&](StringRef key, size_t count, auto getName) {
    auto names = llvm::map_to_vector(llvm::seq(count), getName);
    if (!module->hasAttr(key) &&
        !llvm::all_of(names, std::mem_fn(&StringRef::empty)))
      module->setAttr(key, Builder(module).getStrArrayAttr(names));
  };
  note(kArgumentNamesAttrName, entry.getNumArguments(), [&](size_t number) {
    auto name = entry.getArgAttrOfType<StringAttr>(number, kNameAttrName);
    auto place = dyn_cast<NameLoc>(entry.getArgument(number).getLoc());
    return name ? name.strref() : place ? place.getName().strref() : "";
  });
  note(kResultNamesAttrName, entry.getNumResults(), [&](size_t number) {
    for (StringRef key : {kNameAttrName, StringLiteral("jax.result_info")})
      if (auto name = entry.getResultAttrOfType<StringAttr>(number, key))
        return name.strref();
    return StringRef();
  });
}

void accy::eraseUnused(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (!isa_and_present<AccyDialect>(op.getDialect()))
      continue;
    if (op.use_empty() && op.getNumResults() > 0)
      op.erase();
    else if (isa<LoopOp, CaseOp>(op))
      for (Region &region : op.getRegions())
        llvm::for_each(region, eraseUnused);
  }
}

LogicalResult accy::importProgram(ModuleOp module, StringRef entry,
                                  std::vector<Expectation> *expectations,
                                  StringRef bounds) {
  module.getContext()->loadDialect<AccyDialect>();
  FailureOr<func::FuncOp> source = findEntry(module, entry);
  if (failed(source))
    return failure();
  noteNames(module, *source);
  if (failed(stablehlo::widenNibbles(module, *source)))
    return failure();
  size_t earlier = expectations ? expectations->size() : 0;
  OwningOpRef<func::FuncOp> function =
      Symbols::settle(*source, bounds, [&](Symbols &symbols) {
        if (expectations)
          expectations->erase(expectations->begin() + earlier,
                              expectations->end());
        return stablehlo::Importer(module, symbols, expectations)
            .import(*source);
      });
  if (!function)
    return failure();
  module.getBody()->clear();
  module.push_back(function.release());
  for (NamedAttribute attribute : llvm::to_vector(module->getDialectAttrs()))
    if (!attribute.getName().strref().starts_with("accy."))
      module->removeAttr(attribute.getName());
  return success();
}

namespace {
struct ConvertStablehloToAccyPass
    : accy::impl::ConvertStablehloToAccyBase<ConvertStablehloToAccyPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(importProgram(getOperation(), entry, nullptr, bound)))
      signalPassFailure();
  }
};
} // namespace
