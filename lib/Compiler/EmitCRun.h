//===- EmitCRun.h - One plan as a function of C ---------------------------===//

#ifndef ACCY_LIB_COMPILER_EMITCRUN_H
#define ACCY_LIB_COMPILER_EMITCRUN_H

#include "Accy/Runtime/Plan.h"

#include "mlir/Support/IndentedOstream.h"

namespace accy {

/// Prints the statements of a run. They see `stream`, `multiprocessors`, a
/// function for each launch in `kernels`, and in `buffers` the addresses of the
/// arguments, the results, the arena and the constants, and then the symbols.
void emitRun(mlir::raw_indented_ostream &os, const runtime::Plan &plan);

} // namespace accy

#endif // ACCY_LIB_COMPILER_EMITCRUN_H
