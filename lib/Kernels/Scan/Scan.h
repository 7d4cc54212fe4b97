//===- Scan.h - Running results along lines -------------------------------===//

#ifndef ACCY_LIB_KERNELS_SCAN_SCAN_H
#define ACCY_LIB_KERNELS_SCAN_SCAN_H

#include "Accy/Kernels/Kind.h"

namespace accy {

struct ScanShape final : WorkShape {
  ScanShape(const Lines &lines, bool reverse, Grain grain)
      : lines(lines), reverse(reverse), grain(grain) {}

  Lines lines;
  bool reverse;
  Grain grain;
  /// The lines that a call needs.
  Coverage covered = {};

  /// The widest vector, up to `most`, that a call covers whole, but at the end
  /// of a sole line.
  int64_t fitVector(int64_t most) const;
  Size countChunks() const {
    return lines.chunks > 1 ? lines.coverChunks(lines.chunkSize).count() : 1;
  }
  Steering getSteering(const Schedule &schedule) const override;
  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  void split(Splitter &splitter) const override;
  SplitSizes getSplitSizes() const override {
    return {covered.count(), lines.within.count()};
  }
  Size countUsefulParts(const Schedule &schedule) const override;
  void traceWalks(WalkTracer &tracer) const override;
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_SCAN_SCAN_H
