//===- Compiler.h - The C API that builds and compiles programs -----------===//
//
// Errors are as in Runtime.h, and their messages are the diagnostics. Threads
// may compile at once. A builder is for one thread at a time.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_C_COMPILER_H
#define ACCY_C_COMPILER_H

#include "Accy-c/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// A flag of accy-compile, without its dashes: {"target", "sm_80"}. One that
/// takes no value there takes "true" or "false". "tuning" takes the file's
/// text, and "tuning-name" what diagnostics call it. "target" and "entry" may
/// repeat, and "ptxas" stands for --cubin.
typedef struct {
  const char *name, *value;
} AccyOption;

/// Compiles the text of a program of Accy, or of StableHLO.
/// `name` stands for its file in diagnostics and in the report.
AccyError *accyCompile(AccyBytes text, const char *name,
                       const AccyOption *options, size_t numOptions,
                       AccyArtifact **artifact);

/// What the compile that made the artifact warned of. Usually empty.
const char *accyArtifactGetWarnings(const AccyArtifact *artifact);
/// What "print-ir-after" and "time-stages" asked of it. If a compile fails,
/// that is the start of its error.
const char *accyArtifactGetLog(const AccyArtifact *artifact);

/// The name and version of each stage, or null past the last, for cache keys.
const char *accyGetStage(size_t index, int64_t *version);

/// The target for a GPU of this compute capability times ten, or null if that
/// is older than every target.
const char *accyFindTarget(int capability);

//===----------------------------------------------------------------------===//
// Building programs
//===----------------------------------------------------------------------===//

typedef struct AccyBuilder AccyBuilder;
/// A tensor, numbered within its builder.
typedef size_t AccyValue;

AccyBuilder *accyBuilderCreate(void);
void accyBuilderDestroy(AccyBuilder *builder);

/// Says where the next ops come from. A null file means nowhere.
void accyBuilderSetLocation(AccyBuilder *builder, const char *file,
                            unsigned line, unsigned column);
/// Adds a name to that place, such as a layer's, which its kernels then carry.
void accyBuilderNameLocation(AccyBuilder *builder, const char *name);

/// Types are written as in MLIR: "tensor<4x8xf16>".
AccyError *accyBuilderAddArgument(AccyBuilder *builder, const char *type,
                                  AccyValue *value);

/// Lets the program update an argument in place. If it does, the plan says that
/// a result aliases the argument.
AccyError *accyBuilderMakeWritable(AccyBuilder *builder, AccyValue argument);

/// The plan, and messages, give these names.
AccyError *accyBuilderNameArgument(AccyBuilder *builder, AccyValue argument,
                                   const char *name);
void accyBuilderNameResult(AccyBuilder *builder, size_t result,
                           const char *name);

/// Makes the program's result of that number live in an argument of its type.
/// The plan then always says that it aliases the argument.
AccyError *accyBuilderAliasResult(AccyBuilder *builder, size_t result,
                                  AccyValue argument);

/// `elements` holds all of them in row-major order, or one that is repeated. An
/// i1 takes a byte.
AccyError *accyBuilderAddConstant(AccyBuilder *builder, const char *type,
                                  AccyBytes elements, AccyValue *value);

/// An op in MLIR's generic form.
typedef struct {
  /// Without the dialect: "transpose". A formula that docs/numerics.md lists,
  /// such as "lgamma", expands into its ops.
  const char *name;
  const AccyValue *operands;
  size_t numOperands;
  /// Null, or a dictionary: "{permutation = array<i64: 1, 0>}".
  const char *attributes;
  /// Null where the operands and attributes decide it.
  const char *resultType;
} AccyOp;

/// Verifies the op and appends it. A failure leaves the program as it was.
AccyError *accyBuilderAddOp(AccyBuilder *builder, AccyOp op, AccyValue *results,
                            size_t numResults);

/// Arguments and ops that are added between these two calls make the combiner
/// of the next op. Ending with no results discards it.
AccyError *accyBuilderBeginCombiner(AccyBuilder *builder);
/// The same for a further region of that op, such as a loop's body after its
/// condition. Regions may nest. A "loop" carries as many of its last operands
/// as it has results.
AccyError *accyBuilderBeginRegion(AccyBuilder *builder);
AccyError *accyBuilderEndCombiner(AccyBuilder *builder,
                                  const AccyValue *results, size_t numResults);

/// Declares that the bytes of the program's signature hold 4-bit integers, two
/// to each. `type` is the function's type with those tensors of i4 or ui4 in
/// their places, or null for none. It holds for each later accyBuilderPrint.
AccyError *accyBuilderDeclarePacked(AccyBuilder *builder, const char *type);

/// Says how the shape of an argument, or of an op's first result, changes with
/// the symbols of docs/symbolic.md. Its type has the typical sizes. `sizes` is
/// an array: "[#accy.size<symbol(\"n\", bound = 512)>, 8]". A slice or a pad
/// takes dynamic starts among its attributes, as "accy.starts".
AccyError *accyBuilderSetShape(AccyBuilder *builder, AccyValue value,
                               const char *sizes);
/// Makes an argument of one integer the value of a symbol, which a call passes
/// by value.
AccyError *accyBuilderMakeScalar(AccyBuilder *builder, AccyValue argument,
                                 const char *symbol);
/// A call is refused, with the message, if the size is negative.
AccyError *accyBuilderRequire(AccyBuilder *builder, const char *size,
                              const char *message);

/// The type of a value, or null if there is no such value. The text lives until
/// the next call on the builder.
const char *accyBuilderGetType(AccyBuilder *builder, AccyValue value);

/// The text of the program that returns `results`, for accyCompile. It lives
/// until the next call on the builder, which can go on afterwards.
AccyError *accyBuilderPrint(AccyBuilder *builder, const AccyValue *results,
                            size_t numResults, AccyBytes *text);

/// Compiles that program without printing it, which for large constants takes a
/// fraction of the memory.
AccyError *accyBuilderCompile(AccyBuilder *builder, const AccyValue *results,
                              size_t numResults, const AccyOption *options,
                              size_t numOptions, AccyArtifact **artifact);

#ifdef __cplusplus
}
#endif

#endif // ACCY_C_COMPILER_H
