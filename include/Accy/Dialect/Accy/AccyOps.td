//===- AccyOps.td - All ops of the accy dialect ---------------------------===//

#ifndef ACCY_DIALECT_ACCY_ACCYOPS_TD
#define ACCY_DIALECT_ACCY_ACCYOPS_TD

include "Accy/Dialect/Accy/AccyBase.td"
include "Accy/Dialect/Accy/AccyInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Accy_InferredOp<string mnemonic, list<Trait> traits = []>
    : Accy_Op<mnemonic,
              traits # [Pure, InferTypeOpAdaptor, Accy_VerifiedByInference]>;

include "Accy/Dialect/Accy/ElementwiseOps.td"
include "Accy/Dialect/Accy/ShapeOps.td"
include "Accy/Dialect/Accy/ReductionOps.td"
include "Accy/Dialect/Accy/IndexingOps.td"
include "Accy/Dialect/Accy/WindowOps.td"
include "Accy/Dialect/Accy/OrderOps.td"
include "Accy/Dialect/Accy/ControlOps.td"
include "Accy/Dialect/Accy/AttentionOps.td"
include "Accy/Dialect/Accy/SizeOps.td"
include "Accy/Dialect/Accy/WorkOps.td"

#endif // ACCY_DIALECT_ACCY_ACCYOPS_TD
