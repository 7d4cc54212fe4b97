//===- Builds.cpp - Several entries and targets in one artifact -----------===//

#include "Extract.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace accy;

namespace {
class Merger {
public:
  void add(CompiledProgram next);
  CompiledProgram finish();

private:
  int64_t findOrAppend(StringRef constant);

  std::optional<CompiledProgram> program;
  std::string constants;
  /// By the hashes of their bytes.
  std::multimap<uint64_t, int64_t> offsets;
};
} // namespace

int64_t Merger::findOrAppend(StringRef constant) {
  uint64_t hash = llvm::xxh3_64bits(constant);
  for (auto [_, offset] : llvm::make_range(offsets.equal_range(hash)))
    if (StringRef(constants).substr(offset).starts_with(constant))
      return offset;
  constants.resize(llvm::alignTo(constants.size(), runtime::kRangeAlignment));
  int64_t offset = offsets.emplace(hash, std::ssize(constants))->second;
  constants += constant;
  return offset;
}

void Merger::add(CompiledProgram next) {
  runtime::Artifact &own = next.artifact;
  for (auto &[offset, bytes] : own.plan.constants)
    offset = findOrAppend(StringRef(own.constants).substr(offset, bytes));
  std::string().swap(own.constants);
  if (!program)
    program = std::move(next);
  else
    program->artifact.others.push_back({std::move(own.plan), std::move(own.ptx),
                                        std::move(own.cubin),
                                        std::move(next.report)});
}

/// A caller sizes the arena before it knows which build will run.
static void shareLargestArena(ArrayRef<runtime::Plan *> plans) {
  using runtime::Expression;
  int64_t bytes = 0;
  std::optional<Expression> atLaunch;
  bool isDynamic = false;
  for (const runtime::Plan *plan : plans) {
    bytes = std::max(bytes, plan->arenaBytes);
    isDynamic |= plan->arenaBytesAtLaunch.has_value();
    Expression own = plan->arenaBytesAtLaunch.value_or(
        Expression{Expression::Kind::Constant, plan->arenaBytes});
    atLaunch = atLaunch && atLaunch != own
                   ? Expression{Expression::Kind::Max, 0, {*atLaunch, own}}
                   : own;
  }
  for (runtime::Plan *plan : plans) {
    plan->arenaBytes = bytes;
    if (isDynamic)
      plan->arenaBytesAtLaunch = atLaunch;
  }
}

CompiledProgram Merger::finish() {
  CompiledProgram whole = std::move(program).value_or(CompiledProgram());
  whole.artifact.constants = std::move(constants);
  llvm::StringMap<SmallVector<runtime::Plan *>> entries;
  entries[whole.artifact.plan.entry].push_back(&whole.artifact.plan);
  for (runtime::Build &other : whole.artifact.others)
    entries[other.plan.entry].push_back(&other.plan);
  for (const auto &entry : entries)
    shareLargestArena(entry.second);
  return whole;
}

FailureOr<CompiledProgram> accy::compileBuilds(ModuleOp module,
                                               const CompileOptions &options) {
  SetVector<StringRef> entries, targets;
  entries.insert(options.entry);
  entries.insert_range(options.otherEntries);
  targets.insert(options.target);
  targets.insert_range(options.otherTargets);
  CompileOptions own = options;
  own.otherEntries = own.otherTargets = {};
  Merger merger;
  for (StringRef entry : entries)
    for (StringRef target : targets) {
      std::tie(own.entry, own.target) = std::pair(entry, target);
      OwningOpRef<ModuleOp> copy = module.clone();
      FailureOr<CompiledProgram> build = compile(*copy, own);
      if (failed(build))
        return failure();
      merger.add(std::move(*build));
    }
  CompiledProgram program = merger.finish();
  if (runtime::Status status = verifyArtifact(program.artifact); !status)
    return emitError(module.getLoc(), status.error().message);
  return program;
}
