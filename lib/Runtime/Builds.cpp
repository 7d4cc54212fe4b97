//===- Builds.cpp - The entries and targets of an artifact ----------------===//

#include "ArtifactFiles.h"

#include <algorithm>

using namespace accy::runtime;

BuildView Artifact::getBuild(size_t number) const {
  if (number == 0)
    return {plan, ptx, cubin};
  const Build &other = others[number - 1];
  return {other.plan, other.ptx, other.cubin};
}

Result<std::vector<size_t>> Artifact::findBuilds(std::string_view entry) const {
  std::vector<size_t> numbers;
  std::set<std::string_view> seen;
  std::string entries;
  for (size_t number = 0; number < countBuilds(); ++number) {
    const std::string &own = getBuild(number).plan.entry;
    if (own == (entry.empty() ? plan.entry : entry))
      numbers.push_back(number);
    if (seen.insert(own).second)
      entries += (entries.empty() ? "'" : ", '") + own + "'";
  }
  if (numbers.empty())
    return makeError("there is no entry '", entry, "', only ", entries);
  return numbers;
}

void Artifact::keepBuilds(std::span<const size_t> numbers,
                          std::string &report) {
  std::vector<Build> all = std::exchange(others, {});
  all.insert(all.begin(), {std::move(plan), std::move(ptx), std::move(cubin),
                           std::move(report)});
  Build &first = all[numbers.front()];
  plan = std::move(first.plan);
  ptx = std::move(first.ptx);
  cubin = std::move(first.cubin);
  report = std::move(first.report);
  for (size_t number : numbers.subspan(1))
    others.push_back(std::move(all[number]));
}

Status accy::runtime::verifyConstants(const Artifact &artifact) {
  for (size_t number = 0; number < artifact.countBuilds(); ++number) {
    const Plan &plan = artifact.getBuild(number).plan;
    for (size_t i = 0; i < plan.constants.size(); ++i) {
      auto [offset, bytes] = plan.constants[i];
      if (offset + bytes > std::ssize(artifact.constants))
        return makeError("constant ", i, " ends at byte ", offset + bytes,
                         ", but the constants are cut short after ",
                         artifact.constants.size(), " bytes");
    }
  }
  return {};
}

Status accy::runtime::verifyBuilds(const Artifact &artifact) {
  for (const Build &other : artifact.others) {
    const Plan &own = other.plan;
    Result<std::vector<size_t>> numbers = artifact.findBuilds(own.entry);
    ACCY_TRY(numbers);
    const Plan &first = artifact.getBuild(numbers->front()).plan;
    if (own.arguments != first.arguments || own.results != first.results ||
        own.symbols != first.symbols || own.arenaBytes != first.arenaBytes ||
        own.arenaBytesAtLaunch != first.arenaBytesAtLaunch ||
        own.waits() != first.waits())
      return makeError("entry '", own.entry, "' is called in one way on ",
                       first.target, " and in another on ", own.target,
                       ": its signature, its aliases or its arena differ");
  }
  return {};
}

Status accy::runtime::verifyArtifact(const Artifact &artifact) {
  for (size_t number = 0; number < artifact.countBuilds(); ++number)
    ACCY_TRY(verifyPlan(artifact.getBuild(number).plan));
  ACCY_TRY(verifyBuilds(artifact));
  return verifyConstants(artifact);
}
