//===- LaunchTable.cpp - The slots and launches of a plan, as rows --------===//

#include "LaunchTable.h"

#include <algorithm>
#include <set>

using namespace accy::runtime;
using Row = LaunchTable::Row;

Row LaunchTable::addBytes(const Plan &plan, BufferRef buffer) {
  switch (buffer.kind) {
  case BufferRef::Kind::Argument:
    return getSignature().arguments[buffer.index].bytes;
  case BufferRef::Kind::Result:
    return getSignature().results[buffer.index].bytes;
  case BufferRef::Kind::Slot:
    return slots[buffer.index][1];
  case BufferRef::Kind::Constant:
    break;
  }
  return expressions.add(plan.constants[buffer.index].bytes);
}

LaunchTable::Rows LaunchTable::add(const Plan &plan, const Launch &launch) {
  Rows rows;
  rows.when = launch.when ? expressions.add(*launch.when) : expressions.add(1);
  for (size_t d = 0; d < rows.grid.size(); ++d)
    rows.grid[d] = launch.gridAtLaunch
                       ? expressions.add((*launch.gridAtLaunch)[d])
                       : expressions.add(launch.grid[d]);
  rows.scalars = expressions.add(launch.scalars, {});
  for (const TensorMap &map : launch.tensorMaps)
    rows.maps.push_back({map.offsetAtLaunch
                             ? expressions.add(*map.offsetAtLaunch)
                             : expressions.add(map.offset),
                         addBytes(plan, map.buffer),
                         expressions.add(map.sizesAtLaunch, map.sizes),
                         expressions.add(map.stridesAtLaunch, map.strides)});
  return rows;
}

void LaunchTable::addSteps(const Plan &plan, const Steps &steps) {
  for (const Step &step : steps) {
    if (step.kind == Step::Kind::While || step.kind == Step::Kind::Case)
      reads.emplace_back(addBytes(plan, step.buffer),
                         step.kind == Step::Kind::Case ? 4 : 1);
    if (step.numberAtLaunch)
      tripCounts.push_back(expressions.add(*step.numberAtLaunch));
    for (const Steps &block : step.blocks)
      addSteps(plan, block);
  }
}

LaunchTable::LaunchTable(const Plan &plan)
    : solver(plan), expressions(getSignature().expressions) {
  std::set<std::array<Row, 2>> seenSlots;
  for (size_t i = 0; i < plan.slots.size(); ++i) {
    if (plan.slotsAtLaunch.empty())
      slots.push_back({expressions.add(plan.slots[i].offset),
                       expressions.add(plan.slots[i].bytes)});
    else
      slots.push_back({expressions.add(plan.slotsAtLaunch[i][0]),
                       expressions.add(plan.slotsAtLaunch[i][1])});
    if (seenSlots.insert(slots.back()).second)
      distinctSlots.push_back(i);
  }
  // What a map may cover depends on the width of its elements too.
  std::map<std::pair<Rows, std::vector<int64_t>>, size_t> seen;
  for (const Launch &launch : plan.launches) {
    std::vector<int64_t> widths;
    for (const TensorMap &map : launch.tensorMaps)
      widths.push_back(map.elementBytes);
    auto [entry, isNew] =
        seen.try_emplace({add(plan, launch), widths}, distinct.size());
    if (isNew)
      distinct.push_back({entry->first.first, kinds.size()});
    kinds.push_back(entry->second);
  }
  addSteps(plan, plan.steps);
  if (plan.assertions)
    reads.emplace_back(addBytes(plan, plan.assertions->flag), 4);
}

std::optional<MapExtent> LaunchTable::getExtent(const Map &map, Values values) {
  if (values[map.bufferBytes] == 0)
    return std::nullopt;
  MapExtent extent{values[map.offset]};
  for (size_t d = 0; d < map.sizes.size(); ++d) {
    extent.sizes[d] = values[map.sizes[d]];
    if (extent.sizes[d] <= 0 && extent.sizes[d] != kNoValue)
      return std::nullopt;
  }
  for (size_t d = 0; d < map.strides.size(); ++d)
    extent.strides[d] = values[map.strides[d]];
  return extent;
}

Status LaunchTable::check(const Plan &plan, const Distinct &kind,
                          Values values) const {
  constexpr int64_t kMostBlocks = std::numeric_limits<int32_t>::max();
  const auto &[rows, index] = kind;
  const Launch &launch = plan.launches[index];
  // A static plan skips nothing, and leaves the narrower limits to the driver.
  if (plan.isSymbolic() && isSkipped(rows, values))
    return {};
  auto hasNoValue = [&](Row row) { return values[row] == kNoValue; };
  if (hasNoValue(rows.when) || std::ranges::any_of(rows.scalars, hasNoValue))
    return makeError("launch ", index,
                     " has a condition or a scalar with no value");
  for (size_t d = 0; d < rows.grid.size(); ++d)
    if (bool isNarrow = d > 0 && plan.isSymbolic();
        values[rows.grid[d]] < 1 ||
        values[rows.grid[d]] > (isNarrow ? 65535 : kMostBlocks))
      return makeError("the grid of kernel '", launch.kernel,
                       "' is outside the limit of 1 to ",
                       isNarrow ? "65535" : "2^31 - 1");
  for (size_t i = 0; i < rows.maps.size(); ++i)
    if (std::optional<MapExtent> extent = getExtent(rows.maps[i], values))
      if (Status status = verifyExtent(launch.tensorMaps[i], *extent,
                                       values[rows.maps[i].bufferBytes]);
          !status)
        return makeError("tensor map ", i, " of launch ", index, " ",
                         status.error().message);
  return {};
}

Status LaunchTable::check(const Plan &plan, Values values) const {
  // The sizes may have been solved for another build.
  if (std::optional<size_t> unmet = getSignature().findUnmet(values))
    return makeError("a requirement fails: ",
                     plan.requirements[*unmet].message);
  int64_t arenaBytes = values[getSignature().arenaBytes];
  for (size_t slot : distinctSlots)
    ACCY_TRY(verifySlot(getSlot(slot, values), slot, arenaBytes));
  for (const Distinct &kind : distinct)
    ACCY_TRY(check(plan, kind, values));
  for (auto [bytes, needed] : reads)
    if (values[bytes] < needed)
      return makeError("a buffer that the host reads is too small");
  for (Row trips : tripCounts)
    if (values[trips] == kNoValue)
      return makeError("a loop has a count with no value");
  return {};
}

Result<std::vector<int64_t>>
LaunchTable::evaluate(const Plan &plan, const Sizes &sizes,
                      int64_t multiprocessors) const {
  if (sizes.table->fingerprint != getSignature().fingerprint)
    return makeError("the sizes are of another program");
  std::vector<int64_t> values =
      expressions.evaluate(sizes.getSymbols(), multiprocessors);
  Status status = check(plan, values);
  if (status)
    return values;
  std::string message = status.error().message;
  for (size_t i = 0; i < plan.symbols.size(); ++i)
    message += (i == 0 ? ", where " : " and ") + plan.symbols[i].name + " is " +
               std::to_string(values[i]);
  return makeError(message);
}
