//===- Walk.cpp - A thread's share of a line ------------------------------===//

#include "Walk.h"

using namespace mlir;
using namespace accy;

static int64_t getUnroll(const Walk &walk) {
  return std::min(walk.unroll, llvm::divideCeilSigned(
                                   std::max<int64_t>(walk.span.getBound(), 1),
                                   walk.lanes * walk.vector));
}

Size Walk::countSteps() const {
  return span.ceilDiv(lanes * vector * getUnroll(*this));
}

Values Walk::forEachStep(ThreadBuilder &builder, ValueRange initial,
                         StepBody body) const {
  auto guarded = [&](const Index &step, ValueRange running) {
    auto [places, wanted] = locate(builder, step);
    return body(places, wanted, running);
  };
  Size steps = countSteps();
  int64_t perStep = getUnroll(*this), apart = inRuns ? 1 : lanes,
          ofStep = apart * perStep;
  if (length.isConstant() || span.getBound() <= lanes * perStep * vector)
    return builder.forEach(0, builder.getSize(steps), initial, guarded);

  // The whole steps of a dynamic line need no guards. These count vectors.
  IndexSpace &space = builder.space;
  Index start = space.floorDiv(begin, vector),
        skipped = inRuns ? builder.multiply(lane, steps * perStep) : 0;
  auto unguarded = [&](const Index &step, ValueRange running) {
    Index first = builder.confineBelow(start + skipped + step * ofStep,
                                       length.floorDiv(vector) - ofStep + 1);
    Indices places;
    for (int64_t part : llvm::seq(perStep))
      for (const Index &place : getRun(
               (first + part * apart + (inRuns ? 0 : lane)) * vector, vector))
        places.push_back(builder.expand(line, place));
    return body(places, Values(places.size(), builder.getBool(true)), running);
  };
  // A limit that is a size shows the prover that the line has a whole step.
  Size most = span.floorDiv(ofStep * vector);
  Index whole = builder.getSize(apart == lanes ? most : most.min(steps)),
        end = builder.getSize(steps);
  if (start + skipped != Index(0)) {
    Index left = builder.min(builder.getSize(length.floorDiv(vector)) - start,
                             builder.getSize(span.floorDiv(vector)));
    left = builder.max(left - skipped, 0);
    whole = builder.min(whole, space.floorDiv(left, ofStep));
    end = builder.min(end, space.floorDiv(left + ofStep - 1, ofStep));
  }
  return builder.forEach(
      whole, end, builder.forEach(0, whole, initial, unguarded), guarded);
}

std::pair<Indices, Values> Walk::locate(ThreadBuilder &builder,
                                        const Index &step) const {
  Indices places;
  Values wanted;
  int64_t perStep = getUnroll(*this);
  for (int64_t part = 0; part < perStep; ++part) {
    Index own = step * perStep + part;
    Index first = (inRuns ? builder.multiply(lane, countSteps() * perStep) + own
                          : own * lanes + lane) *
                  vector;
    // A span that is all of a short line ends with the line.
    Value inSpan = span.isConstant() || begin != Index(0) || span != length
                       ? builder.isLess(first, span.getBound())
                       : builder.getBool(true);
    Value exists = builder.both(inSpan, builder.isBelow(begin + first, length));
    Index confined =
        builder.confineBelow(builder.space.floorDiv(begin + first, vector),
                             length.floorDiv(vector)) *
        vector;
    for (int64_t element = 0; element < vector; ++element) {
      places.push_back(builder.expand(line, confined + element));
      wanted.push_back(exists);
    }
  }
  return {places, wanted};
}

// Each *part* gives every lane a vector. The parts before a call's last are
// whole: those that every call has, and then runs of them that are chosen as
// the bits of a number are.
Pieces Walk::cut(ThreadBuilder &builder) const {
  Size vectors = length.floorDiv(vector), whole = (vectors - 1).floorDiv(lanes);
  int64_t least = whole.getLeast();
  if (countSteps() != 1 || inRuns || least < 1 || least == whole.getBound())
    return {};
  Pieces pieces;
  auto add = [&](const Size &isTaken, const Size &first, int64_t count) {
    Piece &piece = pieces.emplace_back(Piece{{builder.isBelow(0, isTaken)}});
    for (const Index &part : getRun(builder.getSize(first), count)) {
      Index own = part * lanes + lane;
      piece.wanted.append(vector, builder.isBelow(own, vectors));
      for (const Index &place :
           getRun(builder.confineBelow(own, vectors) * vector, vector))
        piece.places.push_back(builder.expand(line, place));
    }
  };
  add(1, 0, least);
  add(1, whole, 1);
  Size more = whole - least;
  auto run = static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::min(least, more.getBound())));
  for (int64_t first = 0; first + run <= more.getBound(); first += run)
    add((more - first).floorDiv(run).max(0), (whole - run).min(least + first),
        run);
  while ((run /= 2) > 0)
    add(more.floorDiv(run).mod(2),
        (whole - run).min(more.floorDiv(2 * run) * 2 * run + least), run);
  return pieces;
}
