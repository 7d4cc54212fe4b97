//===- AttributeNames.h - Attributes by which stages talk -----------------===//
//
// The accy dialect verifies each of these, and refuses any other of its name.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_SUPPORT_ATTRIBUTENAMES_H
#define ACCY_SUPPORT_ATTRIBUTENAMES_H

#include "llvm/ADT/StringRef.h"

namespace accy {

// On the module.
constexpr llvm::StringLiteral kTargetAttrName = "accy.target";
constexpr llvm::StringLiteral kMathAttrName = "accy.math";
constexpr llvm::StringLiteral kReportAttrName = "accy.report";
/// The last stage that has run, in IR that can be resumed.
constexpr llvm::StringLiteral kStageAttrName = "accy.stage";
/// Between accy-prepare and accy-schedule.
constexpr llvm::StringLiteral kPreparedAttrName = "accy.prepared";
/// From the import on, an array of a string for each, if any has a name.
constexpr llvm::StringLiteral kArgumentNamesAttrName = "accy.argument_names";
constexpr llvm::StringLiteral kResultNamesAttrName = "accy.result_names";

/// On an argument or a result, before the import.
constexpr llvm::StringLiteral kNameAttrName = "accy.name";

// On an argument.
/// Its buffer may hold a result that is computed from it.
constexpr llvm::StringLiteral kWritableAttrName = "accy.writable";
/// Its buffer may hold any result of its type.
constexpr llvm::StringLiteral kDonatedAttrName = "accy.donated";
/// Its buffer must hold the result of this number.
constexpr llvm::StringLiteral kHoldsResultAttrName = "accy.holds_result";
constexpr llvm::StringLiteral kOverwritingAttrNames[] = {
    kWritableAttrName, kDonatedAttrName, kHoldsResultAttrName};

/// On the function: the type that it had with i4 or ui4, where it now has those
/// tensors' bytes.
constexpr llvm::StringLiteral kPackedAttrName = "accy.packed";

// On the bufferized function, whose last parameter is the arena.
/// How many of the parameters are the program's arguments.
constexpr llvm::StringLiteral kArgumentCountAttrName = "accy.argument_count";
/// For each result of the program, the parameter that holds it.
constexpr llvm::StringLiteral kResultsAttrName = "accy.results";

/// On a hero, between accy-prepare and accy-schedule: the hash by which an old
/// tuning file names the work that held it.
constexpr llvm::StringLiteral kFormerWorkAttrName = "accy.former_work";

/// On a bufferized work, and then on its launch: it neither reads nor writes
/// what the next one writes, nor writes what that reads, so they may be one
/// launch.
constexpr llvm::StringLiteral kJoinsNextAttrName = "accy.joins_next";

// On a kernel.
constexpr llvm::StringLiteral kSharedBytesAttrName = "accy.shared_bytes";
constexpr llvm::StringLiteral kMinBlocksAttrName = "accy.min_blocks";
constexpr llvm::StringLiteral kIndexBitsAttrName = "accy.index_bits";
/// In place of a known grid size, and later also on its launches: the kernel is
/// right with any number of blocks along x, from 1 to this.
constexpr llvm::StringLiteral kMaxBlocksAttrName = "accy.max_blocks";

// On a launch.
constexpr llvm::StringLiteral kKindAttrName = "accy.kind";
/// The parameters that follow the pointers: dictionaries with the keys of
/// plan.json's `tensor_map`, whose `buffer` is an operand's number.
constexpr llvm::StringLiteral kTensorMapsAttrName = "accy.tensor_maps";
/// It may start early, since its kernel waits for the launch before it.
constexpr llvm::StringLiteral kDependentAttrName = "accy.dependent";

// For symbolic sizes. docs/symbolic.md has their forms.
/// Before accy-bound-sizes: the sizes of an argument, or of an op's result.
constexpr llvm::StringLiteral kShapeAttrName = "accy.shape";
/// Likewise a slice's starts, or a pad's low edges.
constexpr llvm::StringLiteral kStartsAttrName = "accy.starts";
/// Likewise the symbol that a scalar argument is.
constexpr llvm::StringLiteral kValueAttrName = "accy.value";
/// Likewise, on the function, what a call's sizes must meet.
constexpr llvm::StringLiteral kRequiresAttrName = "accy.requires";
/// From then on, on the module: what callers see.
constexpr llvm::StringLiteral kSignatureAttrName = "accy.signature";
/// On a hero, for each dimension that it combines along: the elements that take
/// part. A rewrite that drops this changes the result.
constexpr llvm::StringLiteral kWithinAttrName = "accy.within";
/// For each dimension of the operand that an op picks from or inserts: the
/// elements that matter. A rewrite that drops this only costs time.
constexpr llvm::StringLiteral kReadsAttrName = "accy.reads";
/// On a gather that shifts a dimension: a start out of range may read any
/// element. A rewrite that drops this only costs time.
constexpr llvm::StringLiteral kShiftsAttrName = "accy.shifts";
/// What each operand of a work or a kernel holds, or each axis of a view.
constexpr llvm::StringLiteral kCoveragesAttrName = "accy.coverages";
/// On a work, and then on its launch: it runs only where this size is not 0.
constexpr llvm::StringLiteral kWhenAttrName = "accy.when";
/// On a variant: the least and the greatest value that its steering's key has
/// in the calls that it runs for, where no one symbol can declare that.
constexpr llvm::StringLiteral kKeyRangeAttrName = "accy.key_range";
/// On a dot with an operand that is stored by choice: the flops of a call past
/// which that pays. A rewrite that drops this only costs time.
constexpr llvm::StringLiteral kStoresPastAttrName = "accy.stores_past";
/// On the last dot of an FFN that is fused by choice: the rows of a call past
/// which that pays. Dropping this only costs time.
constexpr llvm::StringLiteral kFusesPastAttrName = "accy.fuses_past";
/// On a loop: the size that its condition makes its number of trips. Dropping
/// this from an accy.loop only costs time.
constexpr llvm::StringLiteral kTripsAttrName = "accy.trips";
/// On a kernel, and later on its launches: the blocks along x that its sizes
/// need. A persistent one has at most so many.
constexpr llvm::StringLiteral kBlocksAttrName = "accy.blocks";
/// On a launch: the sizes that follow the pointers.
constexpr llvm::StringLiteral kScalarsAttrName = "accy.scalars";
/// On a view of the arena, its offset and its bytes. On the function, those of
/// the whole arena.
constexpr llvm::StringLiteral kSlotAttrName = "accy.slot";
/// On a TMA copy: its map's sizes, and then its strides.
constexpr llvm::StringLiteral kMapSizesAttrName = "accy.map_sizes";

/// On a kernel: the schedule of the work that it was made from.
constexpr llvm::StringLiteral kScheduleAttrName = "accy.schedule";

/// LLVM's own, on each buffer of a kernel that it does not write.
constexpr llvm::StringLiteral kReadOnlyAttrName = "llvm.readonly";

} // namespace accy

#endif // ACCY_SUPPORT_ATTRIBUTENAMES_H
