//===- Frontend.td - Passes on whole tensor programs ----------------------===//

#ifndef ACCY_CONVERSION_FRONTEND_TD
#define ACCY_CONVERSION_FRONTEND_TD

include "mlir/Pass/PassBase.td"

def ConvertStablehloToAccy
    : Pass<"convert-stablehlo-to-accy", "::mlir::ModuleOp"> {
  let summary = "Turn a StableHLO or Accy program into one function of Accy";
  let description = [{
    Picks the entry function, inlines its calls and composites, converts each
    StableHLO and CHLO op, and erases everything else in the module.
  }];
  let options = [
    Option<"entry", "entry", "std::string", "",
           "The function to compile; by default @main, or the only public one">,
    Option<"bound", "bound", "std::string", "",
           "The bounds of dynamic dimensions, as --bound takes them, with commas">
  ];
  let dependentDialects = ["::accy::AccyDialect"];
}

def ConvertLinalgToAccy : Pass<"convert-linalg-to-accy", "::mlir::ModuleOp"> {
  let summary = "Turn a program of linalg on tensors into one function of Accy";
  let description = [{
    Lowers TOSA by upstream's passes, and raises the ops of linalg, tensor,
    arith, math, affine and scf, and `cf.assert`. Then it does what
    `convert-stablehlo-to-accy` does, so it takes any program that Accy does.
  }];
  let options = [
    Option<"entry", "entry", "std::string", "",
           "The function to compile; by default @main, or the only public one">,
    Option<"bound", "bound", "std::string", "",
           "The bounds of dynamic dimensions, as --bound takes them, with commas">
  ];
  let dependentDialects = ["::accy::AccyDialect"];
}

def AccySimplify : Pass<"accy-simplify"> {
  let summary = "Remove needless ops, without changing a bit of any result";
  let description = [{
    Erases dead and repeated ops, folds chains of shape ops and exact
    identities, and moves elementwise ops ahead of broadcasts. Afterwards no op
    but a constant or a return touches an empty tensor, every reduce and scan
    combines at least two elements, and a scatter has several inputs only if its
    combiner ties them together. Works are left as they are.
  }];
  let dependentDialects = ["::accy::AccyDialect"];
}

#endif // ACCY_CONVERSION_FRONTEND_TD
