//===- LaunchTable.h - The slots and launches of a plan, as rows ----------===//

#ifndef ACCY_LIB_RUNTIME_LAUNCHTABLE_H
#define ACCY_LIB_RUNTIME_LAUNCHTABLE_H

#include "Accy/Runtime/Sizes.h"
#include "PlanRules.h"
#include "SignatureTable.h"

namespace accy::runtime {

/// Gives every number of a run by one evaluation, and checks each distinct slot
/// and launch once, so that a run which has begun cannot fail on its sizes.
class LaunchTable {
public:
  using Row = ExpressionTable::Row;
  using Values = std::span<const int64_t>;

  struct Map {
    Row offset, bufferBytes;
    std::vector<Row> sizes, strides;

    auto operator<=>(const Map &) const = default;
  };
  struct Rows {
    Row when;
    std::array<Row, 3> grid;
    std::vector<Row> scalars;
    std::vector<Map> maps;

    auto operator<=>(const Rows &) const = default;
  };

  /// The plan's references and expressions must be well formed. The other
  /// methods take the same plan.
  explicit LaunchTable(const Plan &plan);

  const SizeSolver &getSolver() const { return solver; }
  const SignatureTable &getSignature() const { return *solver.table; }
  Result<std::vector<int64_t>> evaluate(const Plan &plan, const Sizes &sizes,
                                        int64_t multiprocessors) const;

  const Rows &getLaunch(size_t index) const {
    return distinct[kinds[index]].rows;
  }
  ByteRange getSlot(size_t index, Values values) const {
    return {values[slots[index][0]], values[slots[index][1]]};
  }
  static bool isSkipped(const Rows &launch, Values values) {
    return values[launch.when] == 0 || values[launch.grid[0]] == 0 ||
           values[launch.grid[1]] == 0 || values[launch.grid[2]] == 0;
  }
  /// Nothing if the map is empty.
  static std::optional<MapExtent> getExtent(const Map &map, Values values);
  static bool hasExtent(const Map &map, Values values,
                        const MapExtent &extent) {
    bool isSame = values[map.offset] == extent.offset;
    for (size_t d = 0; d < map.sizes.size(); ++d)
      isSame &= values[map.sizes[d]] == extent.sizes[d] &&
                (d == 0 || values[map.strides[d - 1]] == extent.strides[d - 1]);
    return isSame;
  }

private:
  struct Distinct {
    Rows rows;
    /// The first launch that has them.
    size_t launch;
  };

  Row addBytes(const Plan &plan, BufferRef buffer);
  Rows add(const Plan &plan, const Launch &launch);
  void addSteps(const Plan &plan, const Steps &steps);
  Status check(const Plan &plan, const Distinct &kind, Values values) const;
  Status check(const Plan &plan, Values values) const;

  SizeSolver solver;
  ExpressionTable expressions;
  std::vector<std::array<Row, 2>> slots;
  std::vector<size_t> distinctSlots;
  std::vector<Distinct> distinct;
  /// For each launch, its place in `distinct`.
  std::vector<size_t> kinds;
  /// The bytes of each buffer that the host reads, and how many it reads.
  std::vector<std::pair<Row, int64_t>> reads;
  std::vector<Row> tripCounts;
};

} // namespace accy::runtime

#endif // ACCY_LIB_RUNTIME_LAUNCHTABLE_H
