//===- Visibility.cpp - The range that a block has to stream --------------===//

#include "Visibility.h"
#include "Accy/Dialect/Accy/Symbolic.h"

#include "Kernel.h"

#include <set>

using namespace mlir;
using namespace accy;

/// The most rows whose data a block reads to find its range.
static constexpr int64_t kMostReadRows = 256;

bool Visibility::addLimits(const Condition &condition, const Index &variable,
                           Limits &known) const {
  Limits more = known;
  for (const Sum &excess : condition.excesses) {
    if (variable.isConstant() || excess.readsAlong(space, variable))
      return false;
    if (!space.dependsOn(excess.affine + variable, variable))
      more.lasts.push_back(excess + Sum{variable});
    else if (!space.dependsOn(excess.affine - variable, variable))
      more.firsts.push_back(Sum{variable} - excess);
    else
      return false;
  }
  known = more;
  return !condition.excesses.empty();
}

Visibility::Visibility(const AttentionShape &shape, bool fastMath,
                       IndexSpace &space, const Index &batch)
    : shape(shape), space(space), row(space.addPosition(shape.rows)),
      key(space.addPosition(shape.view.keys)),
      held(shape.holdsKeys() ? key : row) {
  // Every score's gradient is stored, also where it is 0.
  if (shape.goal == Goal::ScoresGrad ||
      std::max(shape.rows, shape.view.keys) >= kSumBound)
    return;
  Masks masks(shape.view, fastMath, space,
              shape.locateRow(space, batch, row, key, shape.view.keys));
  Limits ofKeys{{Sum{0}}, {Sum{shape.view.keys - 1}}};
  SmallVector<const Condition *> limitingKeys;
  for (const Condition &condition : masks.conditions)
    if (addLimits(condition, key, ofKeys))
      limitingKeys.push_back(&condition);
  for (const Sum &first : ofKeys.firsts)
    for (const Sum &last : ofKeys.lasts)
      slacks.push_back(last - first);
  // A block of keys depends on all rows.
  bool canCheckRows = !shape.holdsKeys() || shape.rows <= kMostReadRows ||
                      llvm::none_of(slacks, [&](const Sum &slack) {
                        return slack.readsAlong(space, row);
                      });

  Span visible = masks.getVisibleScore(limitingKeys);
  bool needsSlacks = false;
  for (const Condition &condition : masks.conditions) {
    bool hides = condition.weighsNothing ||
                 (canCheckRows && Masks::isFarBelow(condition.hidden, visible));
    if (!hides || !addLimits(condition, shape.holdsKeys() ? row : key, limits))
      continue;
    decided.emplace_back(condition.element.tensor, condition.whenVisible);
    needsSlacks |= !condition.weighsNothing;
  }
  if (!needsSlacks)
    slacks.clear();
  else if (!getWithin(shape.view.op)[0].isWhole())
    for (const Sum &first : llvm::drop_begin(ofKeys.firsts))
      slacksToEnd.push_back(Sum{-1} - first);
}

bool Visibility::readsData() const {
  return llvm::any_of(llvm::concat<const Sum>(limits.firsts, limits.lasts),
                      [](const Sum &limit) { return !limit.data.empty(); });
}

/// The least and the greatest of an index over `count` values of a variable.
static std::pair<Index, Index> getBounds(IndexSpace &space, const Index &index,
                                         const Index &variable,
                                         const Index &first, int64_t count) {
  Index offset = space.addPosition(count);
  Index moved = space.substitute(index, variable, first + offset);
  return count > 1 ? space.getBounds(moved, offset) : std::pair(moved, moved);
}

/// What a sum reads, unless some of that is no size.
static std::optional<Size> addUpSizes(const Sum &sum) {
  Size total = 0;
  for (const auto &[element, factor] : sum.data) {
    if (auto size = element.tensor.getDefiningOp<SizeOp>())
      total = total + size.getValue().getValue() * factor;
    else if (factor != 0)
      return std::nullopt;
  }
  return total;
}

int64_t Visibility::estimate(int64_t first, int64_t count) const {
  Size streamed = shape.streamed.getEnd();
  Sizes begins{0}, ends{streamed, streamed.getTypical()};
  count = std::min(count, shape.countHeld() - first);
  auto getRange = [&](const Sum &limit) {
    auto [low, high] = getBounds(space, limit.affine, held, first, count);
    return Interval{space.getRange(low).low, space.getRange(high).high};
  };
  for (const Sum &limit : limits.firsts)
    if (std::optional<Size> sizes = addUpSizes(limit))
      begins.push_back(*sizes + getRange(limit).low);
  for (const Sum &limit : limits.lasts)
    if (std::optional<Size> sizes = addUpSizes(limit))
      ends.push_back(*sizes + getRange(limit).high + 1);
  // A position's typical value says little, but a window's width always holds.
  int64_t length = kMaxElements;
  for (const Size &begin : begins)
    for (const Size &end : ends)
      length = std::min(length, (end - begin).getBound());
  return std::max<int64_t>(length, 0);
}

/// Data that is too large to reckon with makes `isWild` positive.
std::pair<Index, Index>
Visibility::emitBounds(Kernel &kernel, const Sum &sum, const Index &variable,
                       int64_t extent, const Index &first, int64_t count,
                       Index &isWild) const {
  ThreadBuilder &builder = kernel.builder;
  count = std::min(count, extent);
  auto [low, high] = getBounds(space, sum.affine, variable, first, count);
  for (const auto &[element, factor] : sum.data) {
    bool varies = Sum{0, {{element, 1}}}.readsAlong(space, variable);
    // Neighbours may share an entry. Past the end, the last one is read again.
    std::set<Index> seen;
    Indices positions;
    for (int64_t offset = 0; offset < (varies ? count : 1); ++offset)
      if (seen.insert(
                  space.substitute(element.position, variable, first + offset))
              .second)
        positions.push_back(
            space.substitute(element.position, variable,
                             builder.min(first + offset, extent - 1)));
    std::optional<Index> least, most;
    for (const Index &position : positions) {
      Index value = kernel.elements.emitIndex(element.tensor, position,
                                              {-2 * kSumBound, 2 * kSumBound});
      least = builder.min(least.value_or(value), value);
      most = builder.max(most.value_or(value), value);
    }
    low = low + (factor > 0 ? *least : *most) * factor;
    high = high + (factor > 0 ? *most : *least) * factor;
    if (sum.mayWrap)
      isWild = builder.max(isWild, builder.max(*most, *least * -1) - kSumBound);
  }
  return {low, high};
}

Visibility::Range Visibility::emit(Kernel &kernel, const Index &first,
                                   int64_t count) const {
  ThreadBuilder &builder = kernel.builder;
  int64_t extent = shape.countStreamed();
  Range range{0, extent, 0, extent};
  Index needsAll = 0;
  auto getBounds = [&](const Sum &sum) {
    return emitBounds(kernel, sum, held, shape.countHeld(), first, count,
                      needsAll);
  };
  auto clamp = [&](const Index &index) {
    return builder.min(builder.max(index, 0), extent);
  };
  for (const Sum &limit : limits.firsts) {
    auto [low, high] = getBounds(limit);
    range.begin = builder.max(range.begin, clamp(low));
    range.wholeBegin = builder.max(range.wholeBegin, clamp(high));
  }
  for (const Sum &limit : limits.lasts) {
    auto [low, high] = getBounds(limit + Sum{1});
    range.end = builder.min(range.end, clamp(high));
    range.wholeEnd = builder.min(range.wholeEnd, clamp(low));
  }
  auto getLeast = [&](const Sum &slack) {
    return shape.holdsKeys() ? emitBounds(kernel, slack, row, shape.rows, 0,
                                          shape.rows, needsAll)
                                   .first
                             : getBounds(slack).first;
  };
  for (const Sum &slack : slacks) {
    Index least = getLeast(slack);
    needsAll = builder.max(needsAll, least * -1);
  }
  for (const Sum &slack : slacksToEnd) {
    Index least =
        getLeast(slack) + builder.getSize(getWithin(shape.view.op)[0].count());
    needsAll = builder.max(needsAll, least * -1);
  }
  Index widened = builder.min(needsAll, 1) * extent;
  range = {builder.min(range.begin, Index(extent) - widened),
           builder.max(range.end, widened), range.wholeBegin,
           builder.min(range.wholeEnd, Index(extent) - widened)};
  if (shape.streamed.isWhole())
    return range;
  Index end = builder.getSize(shape.streamed.getEnd());
  range.end = builder.min(range.end, end);
  range.wholeEnd =
      shape.streamed.isPrefix() ? builder.min(range.wholeEnd, end) : 0;
  return range;
}
