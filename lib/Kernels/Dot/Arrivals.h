//===- Arrivals.h - The parts of a split K meet inside their launch -------===//

#ifndef ACCY_LIB_KERNELS_DOT_ARRIVALS_H
#define ACCY_LIB_KERNELS_DOT_ARRIVALS_H

#include "Dot.h"
#include "TileEmitter.h"

namespace accy {

/// A shorter part of K would not pay for its sums.
constexpr int64_t kLeastTrips = 4;

/// The parts that a call takes, which are fewer for a short dynamic K.
Size countParts(const DotShape &shape, const Schedule &schedule);
/// The trips of each part, or of the whole of K.
Size countTrips(const DotShape &shape, const Schedule &schedule);

/// How many parts meet at a counter, in each round: all of them, or first
/// those of a team and then the teams. A thread has `sums` of each.
llvm::SmallVector<int64_t, 2> planRounds(int64_t parts, int64_t sums);

/// The elements of the work's two last outputs: the sums of every block and
/// team, and a counter for each warp of a tile and of a team.
std::array<int64_t, 2> countScratch(const DotShape &shape,
                                    const Schedule &schedule);

/// How many parts of a piece a thread with `registers` sums loads at once.
int64_t countPartsAtOnce(int64_t parts, int64_t registers, int64_t pieces);

/// The last warp holds a total and a part's sums at once, so it takes a large
/// tile in pieces. Each is a whole number of `leastColumns`.
int64_t countPieces(int64_t registers, int64_t columns, int64_t leastColumns);

/// The element type of those sums.
mlir::Type getPartType(const DotShape &shape, const DotTypes &types);

/// Stores the `sums` of one of the `used` parts, of which twins have two. In
/// the warp that is the last of its tile to do so, `finish` gets the total of
/// each piece, and its first column.
void emitArrival(
    Kernel &kernel, const Index &tile, const Index &part, const Size &used,
    mlir::ValueRange sums,
    llvm::function_ref<void(const Values &, const Index &)> finish);

} // namespace accy

#endif // ACCY_LIB_KERNELS_DOT_ARRIVALS_H
