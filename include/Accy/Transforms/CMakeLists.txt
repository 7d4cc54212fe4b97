accy_tablegen(Bufferize.td Bufferize.h.inc "-gen-pass-decls -name Bufferization")
accy_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Kernel")
accy_tablegen(Symbolic.td Symbolic.h.inc "-gen-pass-decls -name Symbolic")
