//===- TensorMap.cpp - A view as TMA sees it ------------------------------===//

#include "TensorMap.h"

#include "Accy/Support/Gpu.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

TensorMap::TensorMap(ThreadBuilder &builder, ViewOp view, int minor)
    : buffer(view.getBuffer()), start(getOffset(builder, view, {})) {
  IndexSpace &space = builder.space;
  Point shape = view.getType().getShape();
  int64_t vector = kVectorBytes / getElementBytes(view.getBuffer().getType());
  Place place{space.addPosition(shape.row), space.addPosition(shape.column)};
  Index lines = getOffset(builder, view, place) - start - place[minor];
  int64_t pitch = lines.getStride();
  if (view.getWithin())
    refusal = "it is a window with padding";
  else if (lines != place[1 - minor] * pitch ||
           (pitch == 0 && shape[1 - minor] > 1))
    refusal = "its rows are not runs at one positive pitch";
  else if (pitch % vector != 0)
    refusal = "its pitch is not a multiple of 16 bytes";
  else if (!start.isMultipleOf(vector))
    refusal = "its offset is not a multiple of 16 bytes";
  if (!refusal.empty())
    return;

  offset = space.getRange(start).low;
  if (pitch == 0)
    pitch = roundUp(shape[minor], vector);
  sizes = {shape[minor], shape[1 - minor]};
  strides = {1, pitch};
  if (!start.isConstant()) {
    sizes.emplace_back(
        (space.getRange(start).high - offset) / start.getStride() + 1);
    strides.emplace_back(start.getStride());
  }
  if (followsSizes(builder, view))
    followSizes(builder, view, minor, pitch);
  if (!refusal.empty())
    return;

  Size last = offset;
  for (auto [size, stride] : llvm::zip_equal(sizes, strides))
    last = last + (size - 1) * stride;
  Coverage coverage = builder.getCoverage(buffer);
  auto getMost = [](ArrayRef<Size> all) {
    return std::ranges::max_element(all, {}, &Size::getBound)->getBound();
  };
  if (offset < 0 ||
      !(last + 1).isAtMost(coverage.isWhole() ? countElements(buffer)
                                              : coverage.count()))
    refusal = "its batch does not step evenly through its buffer";
  else if (getMost(sizes) > INT32_MAX / 2 ||
           getMost(strides) >= (int64_t{1} << 37))
    refusal = "it is past the limits of a tensor map";
}

/// Cuts a buffer where its offsets stop growing evenly with its positions, but
/// not inside an axis that skips the same elements.
static std::optional<Coverages> findSegments(const Coverage &buffer,
                                             const Axes &axes,
                                             std::array<int64_t, 2> steps) {
  // By the position at which each ends, the runs that an axis counts densely.
  std::map<int64_t, Coverage::Run> skipped;
  for (auto [axis, step] : llvm::zip_equal(axes, steps)) {
    int64_t top = axis.getExtent() * step;
    for (auto [number, run] : llvm::enumerate(axis.getRuns())) {
      if (number > 0 && !run.isWhole())
        skipped.try_emplace(top, run);
      top /= run.extent;
    }
  }
  Coverages segments;
  int64_t top = buffer.getExtent();
  for (const Coverage::Run &run : buffer.getRuns()) {
    auto found = skipped.find(top);
    bool isSkipped = found != skipped.end() && found->second == run;
    if (isSkipped)
      skipped.erase(found);
    if (segments.empty() || (!run.isWhole() && !isSkipped))
      segments.emplace_back();
    segments.back() =
        Coverage::join({segments.back(), Coverage(run.extent, run.size)});
    top /= run.extent;
  }
  return skipped.empty() ? std::optional(segments) : std::nullopt;
}

void TensorMap::followSizes(ThreadBuilder &builder, ViewOp view, int minor,
                            int64_t pitch) {
  IndexSpace &space = builder.space;
  Axes axes{getAxes(view)[minor], getAxes(view)[1 - minor]};
  Coverage coverage = builder.getCoverage(buffer);
  sizes[0] = axes[0].count();
  sizes[1] = axes[1].count();
  refusal = "the sizes of a call do not leave its rows at one pitch";
  if (coverage.isWhole()) {
    if (axes[0].isPrefix() && axes[1].isPrefix())
      refusal = "";
    return;
  }
  std::array<int64_t, 2> steps{1, pitch};
  std::optional<Coverages> segments = findSegments(coverage, axes, steps);
  if (!segments)
    return;

  // Each axis has to move along one segment, and stay inside what that holds.
  auto extents =
      llvm::map_to_vector(*segments, std::mem_fn(&Coverage::getExtent));
  Indices first = space.delinearize(start, extents), expected = first;
  auto ends = llvm::map_to_vector(
      first, [&](const Index &index) { return builder.getLimit(index); });
  Index position = start;
  for (auto [axis, step, stride] : llvm::zip(axes, steps, strides)) {
    Index place = space.addPosition(axis.getExtent());
    position = position + place * step;
    size_t number = extents.size() - 1;
    int64_t left = step;
    for (stride = 1; number > 0 && left % extents[number] == 0; --number) {
      left /= extents[number];
      stride = stride * (*segments)[number].count();
    }
    // Where a segment skips elements, only its axis may move across those.
    const Coverage &segment = (*segments)[number];
    if (!segment.isPrefix() &&
        space.getRange(first[number]).high >= segment.getAlignment())
      return;
    stride = stride * left;
    expected[number] = expected[number] + place * left;
    ends[number] = ends[number] + (axis.count() - 1) * left;
  }
  if (space.delinearize(position, extents) != expected)
    return;
  for (auto [end, segment] : llvm::zip_equal(ends, *segments))
    if (!end.isAtMost(segment.count()))
      return;

  int64_t vector = kVectorBytes / getElementBytes(buffer.getType());
  int64_t step = std::gcd(start.getStride(), coverage.getAlignment());
  if (step % vector != 0 || strides[1].getDivisor() % vector != 0)
    return;
  refusal = "";
  sizes.truncate(2);
  strides.truncate(2);
  offset = llvm::mod(start.getConstant(), step);
  if (start == Index(offset))
    return;
  // As many as the buffer has room for.
  Size last = sizes[0] - 1 + (sizes[1] - 1) * strides[1] + offset;
  sizes.push_back((coverage.count() - 1 - last).floorDiv(step) + 1);
  strides.emplace_back(step);
}

Index TensorMap::getBatch(ThreadBuilder &builder) const {
  if (sizes.size() < 3)
    return 0;
  Index first = builder.getCoverage(buffer).isWhole()
                    ? start
                    : builder.locate(buffer, start, /*clamps=*/false).offset;
  return builder.space.floorDiv(first - offset, strides[2].getConstant());
}
