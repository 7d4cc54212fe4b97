//===- SizeOps.td - The sizes of a call -----------------------------------===//

def Accy_SizeOp : Accy_Op<"size", [Pure]> {
  let summary = "An integer that the sizes of a call decide";
  let description = [{
    The value is an expression in [symbols](symbolic.md), and wraps to the
    element type. In a kernel it is an `index` or an `i64`, which the launch
    passes.

    ```mlir
    %r = accy.size #accy.size<symbol("n", bound = 512) + 1> -> tensor<i32>
    ```
  }];
  let arguments = (ins Accy_SizeAttr:$value);
  let results = (outs AnyType:$result);
  let assemblyFormat = "qualified($value) attr-dict `->` type($result)";
  let hasVerifier = 1;
}
