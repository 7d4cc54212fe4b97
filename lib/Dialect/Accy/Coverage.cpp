//===- Coverage.cpp - The part of a tensor that a call uses ---------------===//

#include "Accy/Dialect/Accy/Coverage.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>
#include <set>

using namespace accy;

void Coverage::append(Run run) {
  if (!run.isWhole()) {
    int64_t divisor = std::gcd(run.size.getDivisor(), run.extent);
    runs.push_back({run.extent / divisor, run.size.floorDiv(divisor)});
    run = {divisor, divisor};
  }
  if (run.extent == 1)
    return;
  if (!runs.empty() && runs.back().isWhole())
    run.extent *= runs.pop_back_val().extent;
  runs.push_back({run.extent, run.extent});
}

Coverage Coverage::join(llvm::ArrayRef<Coverage> parts) {
  Coverage joined;
  for (const Coverage &part : parts)
    for (const Run &run : part.runs)
      joined.append(run);
  return joined;
}

int64_t Coverage::getExtent() const {
  int64_t extent = 1;
  for (const Run &run : runs)
    extent *= run.extent;
  return extent;
}

Size Coverage::count() const {
  Size count = 1;
  for (const Run &run : runs)
    count = count * run.size;
  return count;
}

bool Coverage::isPrefix() const {
  return runs.size() < 2 || (runs.size() == 2 && runs[1].isWhole());
}

Size Coverage::getEnd() const {
  if (isPrefix())
    return count();
  Size last = 0;
  for (const Run &run : runs)
    last = last * run.extent + run.size - 1;
  return (last + 1).max(0);
}

Coverage Coverage::project(int64_t stride, int64_t extent) const {
  if (isWhole())
    return extent;
  Coverage projected;
  int64_t top = getExtent(), end = stride * extent;
  for (const Run &run : runs) {
    int64_t bottom = top / run.extent;
    int64_t high = std::min(top, end), low = std::max(bottom, stride);
    if (high > low) {
      if (high % low != 0 || low % stride != 0 || end % high != 0)
        return extent;
      // Digits that do not line up with the run's may take any value.
      bool isAligned = low % bottom == 0 && top % high == 0;
      Size size = run.size.ceilDiv(low / bottom);
      if (run.isWhole() || !isAligned)
        size = high / low;
      else if (high < top)
        size = size.min(high / low);
      projected.append({high / low, size});
    }
    top = bottom;
  }
  return projected.getExtent() == extent ? projected : extent;
}

Coverages Coverage::split(llvm::ArrayRef<int64_t> shape) const {
  if (isWhole())
    return {shape.begin(), shape.end()};
  Coverages dimensions;
  int64_t stride = getExtent();
  for (int64_t extent : shape)
    dimensions.push_back(project(stride /= extent, extent));
  return dimensions;
}

Coverage Coverage::unite(const Coverage &other) const {
  if (*this == other || isWhole())
    return *this;
  if (other.isWhole())
    return other;
  if (isPrefix() && other.isPrefix())
    return {getExtent(), count().max(other.count())};
  std::set<int64_t> cuts{1};
  for (const Coverage *each : {this, &other}) {
    int64_t cut = 1;
    for (const Run &run : llvm::reverse(each->runs))
      cuts.insert(cut *= run.extent);
  }
  Coverage united;
  for (auto [high, low] :
       llvm::zip(llvm::reverse(cuts), llvm::drop_begin(llvm::reverse(cuts)))) {
    if (high % low != 0)
      return getExtent();
    united.append(
        {high / low, project(low, high / low)
                         .getEnd()
                         .max(other.project(low, high / low).getEnd())});
  }
  return united;
}

Coverage
Coverage::substitute(llvm::function_ref<Size(const Symbol &)> replace) const {
  Coverage result;
  for (const Run &run : runs)
    result.append({run.extent, run.size.substitute(replace)});
  return result;
}

namespace accy {
llvm::hash_code hash_value(const Coverage &coverage) { // NOLINT
  llvm::hash_code hash(0);
  for (const Coverage::Run &run : coverage.runs)
    hash = llvm::hash_combine(hash, run.extent, run.size);
  return hash;
}
} // namespace accy
