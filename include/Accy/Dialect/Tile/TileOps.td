//===- TileOps.td - The ops of the tile dialect ---------------------------===//

#ifndef ACCY_DIALECT_TILE_TILEOPS_TD
#define ACCY_DIALECT_TILE_TILEOPS_TD

include "Accy/Dialect/Tile/TileBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

//===----------------------------------------------------------------------===//
// Matrices
//===----------------------------------------------------------------------===//

def Tile_ViewOp : Tile_Op<"view", [Pure]> {
  let summary = "A matrix in global memory";
  let description = [{
    Element `(row, column)` is `buffer[map(row, column)[symbols]]`. With
    `within`, the map has one more result for each of those extents. Unless each
    is from 0 up to its extent, the element is padding: it is zero and not read.
  }];
  let arguments = (ins MemRefRankOf<[AnyType], [1]>:$buffer, AffineMapAttr:$map,
                       Variadic<Index>:$symbols,
                       OptionalAttr<DenseI64ArrayAttr>:$within);
  let results = (outs Tile_GlobalMatrix:$result);
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<int64_t> getExtents() {
      return getWithin().value_or(::llvm::ArrayRef<int64_t>());
    }
  }];
  let assemblyFormat = [{
    $buffer `by` $map (`[` $symbols^ `]`)? (`within` $within^)? attr-dict
    `:` type($buffer) `->` type($result)
  }];
  let hasVerifier = 1;
}

defvar Tile_Dimension = ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<1>]>;

def Tile_GenerateOp : Tile_Op<"generate", [Pure]> {
  let summary = "A matrix whose elements are computed as they are loaded";
  let description = [{
    The region takes a row and a column inside the matrix. Neighbours along
    dimension `minor` are the cheapest to compute together. It runs at each
    `load`, and may read memory but not write it.
  }];
  let arguments = (ins Tile_Dimension:$minor);
  let results = (outs Tile_GlobalMatrix:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`minor` $minor attr-dict-with-keyword `:` type($result) $body";
  let hasRegionVerifier = 1;
}

def Tile_LookupOp : Tile_Op<"lookup", [Pure]> {
  let summary = "A matrix whose rows or columns are picked from a view";
  let description = [{
    The region takes an index of the result along `dimension`, and yields the
    index in `source`, which is clamped to that. It runs at each `load` or
    `copy`, and may read memory but not write it. So pages lie behind a table.
  }];
  let arguments = (ins Tile_GlobalMatrix:$source, Tile_Dimension:$dimension);
  let results = (outs Tile_GlobalMatrix:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $source `along` $dimension attr-dict-with-keyword
    `:` type($source) `->` type($result) $body
  }];
  let hasRegionVerifier = 1;
}

def Tile_LimitOp : Tile_Op<"limit", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "A matrix that is zero outside a range of its rows or columns";
  let description = [{
    Along `dimension`, only the elements from `begin` up to `end` are those of
    `source`. A `copy` reads no others. A `load` may read, and drop, those that
    share a vector with one in the range, or one line if the range is empty.
  }];
  let arguments = (ins Tile_GlobalMatrix:$source, Tile_Dimension:$dimension,
                       Index:$begin, Index:$end);
  let results = (outs Tile_GlobalMatrix:$result);
  let assemblyFormat = [{
    $source `along` $dimension `from` $begin `to` $end attr-dict
    `:` type($source)
  }];
}

def Tile_ApplyOp : Tile_Op<"apply", [Pure]> {
  let summary = "A matrix whose elements are computed from those of another";
  let description = [{
    The region takes a row, a column and the element of `source` there. It runs
    at each `load`, and may read memory but not write it. Unlike a `generate`,
    this lets `accy-stage-loads` copy the source, and convert its fragments.
    The source may be smaller by a power of two along a dimension, and so many
    neighbours then share each of its elements.
  }];
  let arguments = (ins Tile_GlobalMatrix:$source);
  let results = (outs Tile_GlobalMatrix:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $source attr-dict-with-keyword `:` type($source) `->` type($result) $body
  }];
  let hasRegionVerifier = 1;
}

defvar Tile_Offset = OptionalAttr<
    ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1073741824>]>>;

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "A matrix in shared memory";
  let description = [{ `accy-pack-shared` gives it a byte `offset`. }];
  let arguments = (ins Tile_Offset:$offset);
  let results = (outs Res<Tile_SharedMatrix, "", [MemAlloc]>:$result);
  let assemblyFormat = "(`at` $offset^)? attr-dict `:` type($result)";
}

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Reads the tile whose first element is at a row and column";
  let arguments = (ins Arg<Tile_MatrixType, "", [MemRead]>:$matrix,
                       Index:$row, Index:$column);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $matrix `[` $row `,` $column `]` attr-dict
    `:` qualified(type($matrix)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Writes a tile, with its first element at a row and column";
  let arguments = (ins Tile_Tile:$value,
                       Arg<Tile_MatrixType, "", [MemWrite]>:$matrix,
                       Index:$row, Index:$column);
  let assemblyFormat = [{
    $value `,` $matrix `[` $row `,` $column `]` attr-dict
    `:` type($value) `->` qualified(type($matrix))
  }];
  let hasVerifier = 1;
}

def Tile_CopyOp : Tile_Op<"copy"> {
  let summary = "Fills a shared matrix from a view, without registers";
  let description = [{
    A copy into a ring's slot completes at that chunk's `wait`. Any other copy
    is complete when the op ends. With `tma`, one thread asks the tensor memory
    accelerator for it. Without, the view may stand behind a `lookup` and
    `limit`s, which take whole lines of the shared matrix.
  }];
  let arguments = (ins Arg<Tile_GlobalMatrix, "", [MemRead]>:$source,
                       Index:$row, Index:$column,
                       Arg<Tile_SharedMatrix, "", [MemWrite]>:$destination,
                       UnitAttr:$tma);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` `to` $destination attr-dict
    `:` type($source) `->` type($destination)
  }];
  let hasVerifier = 1;
}

def Tile_CopyOutOp : Tile_Op<"copy_out"> {
  let summary = "Starts a TMA copy of a shared matrix to a view";
  let description = [{ The matrix is being read until its next `drain`. }];
  let arguments = (ins Arg<Tile_SharedMatrix, "", [MemRead]>:$source,
                       Arg<Tile_GlobalMatrix, "", [MemWrite]>:$destination,
                       Index:$row, Index:$column);
  let assemblyFormat = [{
    $source `to` $destination `[` $row `,` $column `]` attr-dict
    `:` type($source) `->` type($destination)
  }];
  let hasVerifier = 1;
}

def Tile_DrainOp : Tile_Op<"drain"> {
  let summary = "Waits until every `copy_out` has read its matrix";
  let arguments = (ins Arg<Tile_SharedMatrix, "", [MemRead, MemWrite]>:$matrix);
  let assemblyFormat = "$matrix attr-dict `:` type($matrix)";
}

//===----------------------------------------------------------------------===//
// Computing on tiles
//===----------------------------------------------------------------------===//

def Tile_MmaOp : Tile_Op<"mma", [
    AllTypesMatch<["accumulator", "result"]>,
    DeclareOpInterfaceMethods<ConditionallySpeculatable>,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "accumulator + lhs times rhs";
  let description = [{
    The layouts pick the unit. Those of tensor-core fragments use the tensor
    cores, which read f32 operands as tf32. Where each thread holds whole rows
    of `lhs` and whole columns of `rhs`, it multiplies and adds by itself.

    A thread of a fragment may have more neighbours along K than a word holds, if
    it does in both operands: that only changes the order of a sum.

    Likewise a thread may have two neighbouring rows, in `lhs` and in the sums,
    and with `mma.sync` any neighbouring columns, in `rhs` and in the sums. Each
    instruction then takes every second row, or every so many columns.

    The warps of `mma.sync` may cut K into parts, with one run of it each. The
    sums then have M rows for each part, and are not yet added up.

    With `promote`, the product is summed by itself and then added in true f32.

    The op may be asynchronous: only another mma's accumulator, a loop and
    `await` may use its result.

    `accy-choose-products` writes the `instruction`. A `wgmma` reads `rhs`, and
    with `lhs_shared` also `lhs`, from the shared matrix that its `load` names,
    so the op then reads memory. With `joins_next`, one instruction also does
    the next mma, which takes the neighbouring columns.
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs, Tile_Tile:$accumulator,
                       UnitAttr:$lhs_unsigned, UnitAttr:$rhs_unsigned,
                       UnitAttr:$promote,
                       OptionalAttr<Tile_InstructionAttr>:$instruction,
                       UnitAttr:$lhs_shared, UnitAttr:$joins_next);
  let results = (outs Tile_Tile:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs,
                   "::mlir::Value":$accumulator, "bool":$lhsUnsigned,
                   "bool":$rhsUnsigned, "bool":$promote), [{
      build($_builder, $_state, accumulator.getType(), lhs, rhs, accumulator,
            lhsUnsigned, rhsUnsigned, promote, InstructionAttr());
    }]>
  ];
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $accumulator (`by` $instruction^)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    bool usesTensorCores();
    /// How many neighbouring rows and columns a thread has of a fragment's
    /// operands.
    Point getSpread();
    /// Whether the instruction takes operand 0 or 1 from shared memory.
    bool readsShared(unsigned operand) {
      return getInstruction() == Instruction::Wgmma &&
             (operand == 1 || (operand == 0 && getLhsShared()));
    }
  }];
}

def Tile_AwaitOp : Tile_Op<"await", [Pure, SameOperandsAndResultType]> {
  let summary = "The result of an mma, once it is complete";
  let arguments = (ins Tile_Tile:$value);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Tile_MapOp : Tile_Op<"map", [RecursiveMemoryEffects]> {
  let summary = "Computes each element of some tiles with a scalar region";
  let description = [{
    The tiles lie at `row` and `column` in a matrix of shape `bounds`. The region
    takes a row and a column inside that matrix, and an element of each input.
    An input of size 1 along a dimension is broadcast, and neighbours share the
    elements of one that is smaller by a power of two. Outside the matrix the
    results are `padding`, or unspecified if there is none.
  }];
  let arguments = (ins Index:$row, Index:$column, Variadic<Tile_Tile>:$inputs,
                       ConfinedAttr<DenseI64ArrayAttr,
                           [DenseArrayCount<2>,
                            DenseArrayStrictlyPositive<DenseI64ArrayAttr>]>:$bounds,
                       OptionalAttr<TypedAttrInterface>:$padding);
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` `at` `[` $row `,` $column `]` `in` $bounds
    (`else` `(` $padding^ `)`)? attr-dict-with-keyword
    `:` functional-type($inputs, $results) $body
  }];
  let hasRegionVerifier = 1;
}

def Tile_ReduceOp : Tile_Op<"reduce",
    [RecursiveMemoryEffects, RecursivelySpeculatable]> {
  let summary = "Combines the elements of each row, in any order";
  let description = [{
    Each row must lie within one warp. Every thread that held a part of a row
    gets its result. With `partial`, each thread combines only its own part, and
    the result has a column for each part.
  }];
  let arguments = (ins Tile_Tile:$input, UnitAttr:$partial);
  let results = (outs Tile_Tile:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    (`partial` $partial^)? $input attr-dict-with-keyword
    `:` type($input) `->` type($result) $body
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    static ::mlir::RankedTensorType getResultType(::mlir::Type input, bool partial);
  }];
}

def Tile_ConvertOp : Tile_Op<"convert",
    [Pure, SameOperandsAndResultShape, SameOperandsAndResultElementType]> {
  let summary = "Moves elements between the registers and lanes of each warp";
  let description = [{
    Both layouts give each warp the same elements. To move elements between
    warps, store them to a shared matrix and load them again.
  }];
  let arguments = (ins Tile_Tile:$input);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_YieldOp : Tile_Op<"yield", [
    Pure, Terminator,
    ParentOneOf<["GenerateOp", "LookupOp", "ApplyOp", "MapOp", "ReduceOp"]>]> {
  let summary = "Ends a scalar region";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

def Tile_RingOp : Tile_Op<"ring"> {
  let summary = "Shared buffers through which numbered chunks pass in turn";
  let description = [{
    Chunk `n` uses stage `n % stages`. Its producer acquires it, fills its slots
    and commits it. Its consumer waits for it, reads its slots and releases it.
    `accy-pack-shared` gives the ring a byte `offset`.
  }];
  let arguments = (ins Tile_Offset:$offset);
  let results = (outs Res<Tile_RingType, "", [MemAlloc]>:$result);
  let assemblyFormat = "(`at` $offset^)? attr-dict `:` qualified(type($result))";
}

def Tile_SlotOp : Tile_Op<"slot", [Pure]> {
  let summary = "The matrix at a byte offset in a chunk";
  let arguments = (ins Tile_RingType:$ring, Index:$chunk, I64Attr:$offset);
  let results = (outs Tile_SharedMatrix:$result);
  let assemblyFormat = [{
    $ring `[` $chunk `]` `at` $offset attr-dict
    `:` qualified(type($ring)) `->` type($result)
  }];
  let hasVerifier = 1;
}

defvar Tile_Pending =
    DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1024>]>,
                      "0">;

class Tile_ChunkOp<string mnemonic, string what> : Tile_Op<mnemonic> {
  let summary = what;
  dag chunkArguments = (ins Arg<Tile_RingType, "", [MemRead, MemWrite]>:$ring,
                            Index:$chunk);
  let arguments = chunkArguments;
  let assemblyFormat = "$ring `[` $chunk `]` attr-dict `:` qualified(type($ring))";
}

def Tile_AcquireOp
    : Tile_ChunkOp<"acquire", "Waits until a chunk's stage is released">;
def Tile_CommitOp
    : Tile_ChunkOp<"commit", "Says that all of a chunk's copies have started">;
def Tile_ReleaseOp
    : Tile_ChunkOp<"release", "Says that a chunk will not be read again"> {
  let description = [{
    First waits for the asynchronous mma, but for the last `pending` groups.
  }];
  let arguments = !con(chunkArguments, (ins Tile_Pending:$pending));
}
def Tile_WaitOp : Tile_ChunkOp<"wait", "Waits until a chunk has arrived"> {
  let description = [{ `pending` later chunks have been committed by then. }];
  let arguments = !con(chunkArguments, (ins Tile_Pending:$pending));
}

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

def Tile_RoleOp : Tile_Op<"role", [
    NoRegionArguments, NoTerminator, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Code that only some warpgroups of a block run";
  let description = [{
    Inside, layouts and barriers are about the `count` threads from `first` on.
    The roles of a kernel run at the same time, and meet only in its rings. If
    there is a number of `registers`, each thread has that many.
  }];
  let arguments = (ins I64Attr:$first, I64Attr:$count,
                       OptionalAttr<I64Attr>:$registers);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $count `from` $first (`registers` $registers^)? attr-dict-with-keyword $body
  }];
  let hasVerifier = 1;
}

class Tile_TurnOp<string mnemonic, string what>
    : Tile_Op<mnemonic, [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = what;
  let description = [{
    The two warpgroups of a role take turns at the tensor cores, and the first
    starts. With `only`, just that warpgroup runs the op.
  }];
  let arguments = (ins OptionalAttr<
      ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1>]>>:$only);
  let assemblyFormat = "(`only` $only^)? attr-dict";
}

def Tile_TakeTurnOp : Tile_TurnOp<"take_turn", "Waits for the other warpgroup">;
def Tile_PassTurnOp : Tile_TurnOp<"pass_turn", "Lets the other warpgroup go on">;

//===----------------------------------------------------------------------===//
// What one thread asks of the tensor memory accelerator
//===----------------------------------------------------------------------===//

class Tile_TmaOp<string mnemonic, string what, MemoryEffect onBuffer,
                 MemoryEffect onShared> : Tile_Op<mnemonic> {
  let summary = what;
  let description = [{
    The tensor map starts at `offset` in `buffer`. Its `sizes`, `strides` and
    `box` count elements, innermost first, and `swizzle` is 32, 64 or 128 bytes.
    The pointers are into shared memory.
  }];
  dag mapArguments = (ins Arg<MemRefRankOf<[AnySignlessInteger, AnyFloat], [1]>,
                              "", [onBuffer]>:$buffer,
                          Variadic<Index>:$coordinates,
                          Arg<AnyType, "", [onShared]>:$shared,
                          I64Attr:$offset, DenseI64ArrayAttr:$sizes,
                          DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$box,
                          I64Attr:$swizzle);
  let assemblyFormat = "operands attr-dict `:` type(operands)";
  let hasVerifier = 1;
}

def Tile_TmaLoadOp
    : Tile_TmaOp<"tma_load", "Starts to load a box, which signals an mbarrier",
                 MemRead, MemWrite> {
  // With `tf32`, each f32 element is rounded to the nearest tf32.
  let arguments = !con(mapArguments,
      (ins Arg<AnyType, "", [MemRead, MemWrite]>:$barrier, UnitAttr:$tf32));
}
def Tile_TmaStoreOp
    : Tile_TmaOp<"tma_store", "Starts to store a box, in the current bulk group",
                 MemWrite, MemRead> {
  let arguments = mapArguments;
}

#endif // ACCY_DIALECT_TILE_TILEOPS_TD
