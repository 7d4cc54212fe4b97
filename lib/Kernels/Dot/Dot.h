//===- Dot.h - One product, with prologues and an epilogue ----------------===//

#ifndef ACCY_LIB_KERNELS_DOT_DOT_H
#define ACCY_LIB_KERNELS_DOT_DOT_H

#include "DotTypes.h"
#include "WorkChecker.h"

#include "Accy/Analysis/Product.h"
#include "Accy/Kernels/Kind.h"

namespace accy {

/// K in groups, each with scales of its own. The program has a batch of
/// products, elementwise ops on their results, and a sum over that batch.
struct GroupSum {
  static std::optional<GroupSum> match(const Product &product);

  /// The product's batch, for one of the kernel's.
  Index getBatch(const Product &product, const Index &batch,
                 const Index &group) const;
  /// What an element of the product's result adds to the sum.
  Element getTerm(IndexSpace &space, const Element &partial) const;

  llvm::SmallVector<mlir::Operation *> scaling;
  ReduceOp sum;
  int64_t count = 0;
  /// Whether the groups change more slowly than the rest of the batch.
  bool isOuter = false;
};

/// The columns come in runs of two halves, and the first ops of the epilogue
/// combine each column with its like in the other half. A rotary embedding
/// does.
struct Halves {
  static std::optional<Halves> match(const Product &product);

  /// `pair` counts the columns of the first halves.
  Index getColumn(IndexSpace &space, const Index &pair, int64_t half) const;
  /// The element of the last op that stands in the place of a sum.
  std::optional<Element> getResult(IndexSpace &space, const Element &sum) const;
  /// A tile's sums are kept in pieces, each within one half.
  int64_t getPieceColumns(const Schedule &schedule) const {
    return std::min(width, schedule.tileN / 2);
  }

  llvm::SmallVector<mlir::Operation *> ops;
  mlir::Value sliced = nullptr;
  int64_t width = 0;
};

struct DotShape final : WorkShape {
  explicit DotShape(const Product &product) : product(product) {}

  int64_t countBatch() const {
    return product.batch / (groups ? groups->count : 1);
  }
  int64_t countDepth() const {
    return product.depth * (groups ? groups->count : 1);
  }
  /// The same of the transposed products, if `swap` is set. Twins then share
  /// their right operand.
  DotShape orient(bool swap) const;
  /// What a call needs of the kernel's batch, rows, columns and depth.
  Product::Covered cover() const;
  bool isDynamic() const {
    auto [batch, rows, columns, depth] = cover();
    return !(batch.isWhole() && rows.isWhole() && columns.isWhole() &&
             depth.isWhole());
  }
  /// At the bounds, and for one call.
  int64_t countTiles(const Schedule &schedule) const;
  Size countCoveredTiles(const Schedule &schedule) const;
  /// An element of the product's operand, or of the twin's. Groups lie one
  /// after another along K.
  Element getOperand(IndexSpace &space, const Product &of, bool isLeft,
                     Index batch, const Index &free, Index k) const;
  /// The elements that the epilogue starts from: one for each product.
  llvm::SmallVector<Element, 2> getResults(IndexSpace &space,
                                           const Index &batch, const Index &row,
                                           const Index &column) const;

  Product product;
  /// A second product of the same left operand, as a gate is.
  std::optional<Product> twin;
  std::optional<GroupSum> groups;
  std::optional<Halves> halves;
  /// The reductions over the rows of the left operand.
  ReductionLevels norm;
  bool isSwapped = false;
  /// Whether both operands are zero outside a range of K. See findDepthRange.
  bool hasRange = false;
  /// The two outputs in which the parts of a split K meet, once it has them.
  llvm::SmallVector<mlir::RankedTensorType, 2> scratch;
  /// In the calls that it runs for, the first is at most the second.
  std::pair<Size, int64_t> limit = {0, 0};

  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  bool fillsRegisters() const override { return true; }
  bool needsSplitting(const Schedule &schedule) const override {
    return schedule.splits > 0 && scratch.empty();
  }
  Steering getSteering(const Schedule &schedule) const override;
  void split(Splitter &splitter) const override;
  SplitSizes getSplitSizes() const override;
  Size countUsefulParts(const Schedule &schedule) const override;
  void traceWalks(WalkTracer &tracer) const override;
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;
};

/// Whether one kernel can do both, with the same tiles of the left operand.
bool areTwins(DotGeneralOp first, DotGeneralOp second);
std::unique_ptr<Grouper> createDotGrouper(Fusion &fusion);
/// Reads the products' one left operand as a row pipeline does, so that a norm
/// of its rows may join the group.
void readRows(Fusion &fusion, Group &group, llvm::ArrayRef<Product> products);

/// The works that multiply the same rows, as those of queries, keys and
/// values do. They fill the GPU together, if they get one schedule.
struct Siblings {
  int64_t columns = 0;
  /// Those of any of them.
  std::optional<Halves> halves = std::nullopt;
  /// Empty for a work that is alone.
  llvm::SmallVector<Product, 0> members = {};
};
Siblings findSiblings(WorkOp work, const DotShape &shape);

/// These need no work, so that fusions can be weighed beforehand.
Candidates getDotCandidates(const Product &product, Target target,
                            const std::optional<Halves> &halves = std::nullopt);

/// These spend a launch on an operand that many tiles would each work on.
void storeRereadOperands(Fusion &fusion, const Group &group,
                         const Product &product);
void alignOperands(const Product &product, const Planning &planning);
/// Replaces a dot of few rows whose K is not whole words, if that pays.
bool alignOddRows(DotGeneralOp dot, const Planning &planning);
/// Either rewrite would keep the dots of such an FFN apart.
constexpr int64_t kWidestFfn = 512;

mlir::LogicalResult expandRaggedDots(mlir::func::FuncOp function,
                                     const Planning &planning);
/// If each operand is a select that gives zero unless K is in one range, the
/// elements at which that begins and ends for a batch.
std::optional<std::array<Element, 2>>
findDepthRange(IndexSpace &space, const Product &product, const Index &batch);
bool hasDepthRange(const Product &product);

/// Makes a reduction of a dot that memory bounds.
bool prepareDot(mlir::Operation *op, const Planning &planning);

} // namespace accy

#endif // ACCY_LIB_KERNELS_DOT_DOT_H
