//===- ModelBuilder.h - Reads a kernel into its model ---------------------===//

#ifndef ACCY_CERTIFY_MODELBUILDER_H
#define ACCY_CERTIFY_MODELBUILDER_H

#include "Recurrences.h"
#include "SizeLemmas.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/IR/LLVMContext.h"

namespace accy::certify {

/// A memref, as elements of its root: an argument, an allocation or a view of
/// bytes. No access may leave either.
struct Buffer {
  Term offset;
  SmallVector<Term, 1> sizes, strides;
  Term rootSize;
  /// The root's address in bytes, a multiple of a variable of its own.
  Term base;
  /// 0 if it is not known.
  int64_t elementBytes = 1;
  bool isShared = false;
  /// Whether staying in its shape does not yet mean staying in the root.
  bool isAlias = false;
  /// The argument that it lies in, and whether that is its root.
  Argument *argument = nullptr;
  bool isView = false;
  /// Unless whole, what the argument holds of its type in one call.
  Coverage coverage = {};
};

/// The number of the shared address space in NVVM.
constexpr unsigned kSharedSpace = 3;
constexpr int64_t kBarrierBytes = 8;

/// The size in memory of a number, or of a vector of them.
std::optional<int64_t> getBytes(mlir::Type type);

class ModelBuilder {
public:
  ModelBuilder(mlir::gpu::GPUFuncOp kernel, ArrayRef<Size> requirements,
               KernelModel &model, Budget &budget)
      : kernel(kernel), model(model), terms(model.terms), budget(budget),
        requirements(requirements) {}

  void run();

private:
  enum class Use : uint8_t { Read, Write, Update };
  friend class AssemblyReader;

  // Control flow, in ModelBuilder.cpp.
  void giveUp(mlir::Operation *op, const llvm::Twine &reason);
  Scope &addScope();
  Term addCounter(Scope &inner, const Integer &count);
  bool follows(const Term &goal);
  bool areEqual(const Term &lhs, const Term &rhs);
  void checkPromise(mlir::Operation *op, llvm::StringRef name,
                    const Term &goal);
  void readRegion(mlir::Region &region, const Scope &inner);
  void readIf(mlir::scf::IfOp branch);
  void readRepeated(mlir::Operation *op);
  bool isHarmless(mlir::Operation *op);
  void readOp(mlir::Operation *op);

  // Threads and blocks, in ReadLaunch.cpp.
  void addAnyGrid(Scope &launch, const Integer &most);
  std::optional<Term> interpretLaunch(mlir::Operation *op);
  void readShuffle(mlir::gpu::ShuffleOp shuffle);

  // Loops, in ReadLoops.cpp.
  struct Trips;
  bool readGridStride(mlir::scf::ForOp loop, const Term &begin, const Term &end,
                      const Term &step);
  void readFor(mlir::scf::ForOp loop);
  SmallVector<Recurrence, 0> findRecurrences(mlir::scf::ForOp loop,
                                             const Trips &trips);
  void readBody(mlir::scf::ForOp loop, const Trips &trips,
                llvm::MutableArrayRef<Recurrence> recurrences);
  Term getLeast(const Guess &guess, const Trips &trips, mlir::ValueRange state,
                const Term &count);
  void assumeGuesses(ArrayRef<Recurrence> recurrences, const Trips &trips,
                     mlir::ValueRange state, const Term &count);
  bool isKept(const Guess &guess, const Trips &trips, mlir::ValueRange state,
              unsigned number, const Term &count);

  // Integers and pointers, in ReadIntegers.cpp.
  static bool isNumber(mlir::Value value);
  unsigned getWidth(mlir::Value value) const;
  Term lookup(mlir::Value value) const { return values.at(value); }
  Term getSigned(mlir::Value value);
  Term getUnsigned(mlir::Value value);
  Term wrapSigned(const Term &term, unsigned width);
  bool isNonNegativeHere(const Term &term);
  void claimFits(mlir::Operation *op, const Term &term, unsigned width);
  void define(mlir::Value value, Term term, mlir::Operation *op = nullptr);
  void defineUnknown(mlir::ValueRange unknown, Origin origin = Origin::Opaque);
  void checkWrapFlags(mlir::Operation *op);
  void checkExactFlag(mlir::Operation *op);
  Term compare(mlir::arith::CmpIOp comparison);
  std::optional<Term> interpretBits(mlir::Operation *op);
  std::optional<Term> interpretByConstant(mlir::Operation *op);
  std::optional<Term> interpretCast(mlir::Operation *op);
  std::optional<Term> interpret(mlir::Operation *op);
  std::optional<Term> inferRange(mlir::Operation *op);

  // The sizes of a call, in ReadSizes.cpp.
  Term getMonomial(const Size &monomial);
  Term getSize(const Size &declared);
  void assumeSizes(Scope &launch);
  std::optional<Term> interpretSized(mlir::Operation *op);
  bool mentions(const Term &offset, const Size &count);
  /// That `span` elements from `offset` are among `count`, which are some of
  /// the runs of `coverage`.
  Coordinates claimBelow(mlir::Operation *op, const Term &offset, int64_t span,
                         const Size &declared, const Coverage &coverage);
  /// Those of a tensor map's element, if the map is all of the buffer.
  Coordinates findCoordinates(ArrayRef<Term> positions, ArrayRef<Size> map,
                              const Size &count);

  // Memrefs, in ReadBuffers.cpp.
  const Buffer *getBuffer(mlir::Operation *op, mlir::Value memref);
  std::optional<Buffer> describeRoot(mlir::Value memref);
  void defineRoot(mlir::Value memref, Argument *argument = nullptr);
  void placeRoot(mlir::Value memref, Buffer root, int64_t alignment);
  void readView(mlir::memref::ViewOp view);
  void readAlias(mlir::Operation *op);
  bool readBufferOp(mlir::Operation *op);

  // Loads and stores, in ReadAccesses.cpp.
  void claimInside(mlir::Operation *op, const Term &first, const Term &span,
                   const Term &size, const llvm::Twine &unit);
  void noteUse(mlir::Operation *op, const Buffer &buffer, Use use,
               const Store &store);
  void readAccess(mlir::Operation *op, mlir::Value memref,
                  mlir::ValueRange indices, int64_t span, Use use,
                  const Term &lane = 0);
  bool readLanes(mlir::Operation *op, mlir::Value memref,
                 mlir::ValueRange indices, mlir::VectorType type,
                 mlir::Value mask, bool stopsAtEnd, Use use);
  bool readMemoryOp(mlir::Operation *op);

  // Addresses, in ReadPointers.cpp.
  const Buffer *findRoot(mlir::Operation *op, const Term &address,
                         bool isShared);
  void readPointer(mlir::Operation *op, mlir::Value pointer, const Term &bytes,
                   Use use);
  void readShared(mlir::Operation *op, const Term &address, const Term &bytes,
                  int64_t swizzle = 1);
  template <typename CopyOp>
  void readBox(CopyOp copy, Use use);
  bool readStep(mlir::LLVM::GEPOp step);
  bool readPointerOp(mlir::Operation *op);

  // Inline PTX, in ReadAssembly.cpp.
  void readAssembly(mlir::LLVM::InlineAsmOp assembly);

  mlir::gpu::GPUFuncOp kernel;
  KernelModel &model;
  Terms &terms;
  Budget &budget;
  ArrayRef<Size> requirements;
  Coverages coverages;
  SizeLemmas lemmas{model};
  std::map<Size, Term> monomials;
  /// For the variable that stands for an index times a size, those two.
  std::map<AtomId, std::pair<Term, Size>> products;
  /// Whether a size is known not to be negative in a scope.
  std::map<std::pair<const Scope *, Size>, bool> leastSizes;
  /// How many of each scope's guards hold in all of the kernel.
  size_t launchGuards = 0;
  unsigned indexBits = 64;
  std::array<Term, 3> grid;
  /// Where the grid is not known, the guard that the block is in it. A scope
  /// that has it runs an unknown number of times.
  std::optional<Term> isInGrid;
  /// The guard that the block is one of those that the sizes need.
  Constraints isNeeded;
  const Scope *scope = nullptr;
  /// An index is its term. Any other integer, and a pointer's address, is its
  /// term modulo 2^width.
  llvm::DenseMap<mlir::Value, Term> values;
  std::map<void *, Buffer> buffers;
  /// By the variable in their base.
  std::map<AtomId, Buffer> roots;
  /// While a loop's body is read only to guess at what the loop carries.
  bool isGuessing = false;
  Surroundings surroundings;
  /// For asking LLVM what an intrinsic accesses.
  llvm::LLVMContext intrinsics;
};

} // namespace accy::certify

#endif // ACCY_CERTIFY_MODELBUILDER_H
