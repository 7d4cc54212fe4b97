//===- TileStages.cpp - The passes from a plain tile loop to its lowering -===//

#include "Accy/Transforms/TileStages.h"

#include "Accy/Transforms/Passes.h"

using namespace mlir;
using namespace accy;

SmallVector<TileStage> accy::getTileStages(bool requiresPairing) {
  SmallVector<TileStage> stages;
  auto add = [&](StringRef name, int64_t version, std::unique_ptr<Pass> pass) {
    stages.push_back({name, version, std::move(pass)});
  };
  add("pair-n64", 3, createPairN64Pass({.require = requiresPairing}));
  add("stage-loads", 5, createStageLoadsPass());
  add("split-roles", 4, createSplitRolesPass());
  add("pipeline-rings", 1, createPipelineRingsPass());
  add("pack-shared", 2, createPackSharedPass());
  add("insert-barriers", 1, createInsertBarriersPass());
  add("choose-products", 1, createChooseProductsPass());
  return stages;
}
