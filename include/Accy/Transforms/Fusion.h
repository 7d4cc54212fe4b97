//===- Fusion.h - Decides which ops run together --------------------------===//
//
// Fusion has two phases, both linear in the number of ops.
//
// Forward, each kind claims its patterns, which become groups and take their
// epilogues. Backward, every other op is either computed again in each group
// that reads it, or written to memory by one group.
//
// A group runs where its last op stood, and all that reads its outputs stands
// later, so groups never form a cycle. Both phases are greedy: no decision is
// revisited when a later one changes what it was worth.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_TRANSFORMS_FUSION_H
#define ACCY_TRANSFORMS_FUSION_H

#include "Accy/Analysis/Lines.h"
#include "Accy/Support/ModuleTarget.h"
#include "Accy/Support/Report.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

namespace accy {

/// The most pointers that fit a kernel's parameters.
constexpr size_t kMostKernelArguments = 500;
/// The most results of reductions that share threads, and in a whole kernel.
constexpr size_t kMostReductions = 8, kMostReductionsOfWork = 32;
/// The most positions at which a work computes one value for each element.
constexpr size_t kMostReadsOfValue = 64;
/// The most ops and outputs of one work, which bound a kernel's code.
constexpr size_t kMostOpsInWork = 256, kMostOutputsOfWork = 16;
/// The most divisions in an index that fusion goes on composing.
constexpr int64_t kMostIndexComplexity = 24;

constexpr llvm::StringLiteral kAcrossBlocks =
    "its readers would depend on what other blocks compute";

using OpSet = llvm::SetVector<mlir::Operation *>;

/// What preparing, fusing and scheduling go by, and where they give their
/// reasons.
struct Planning {
  Target target;
  const CompileOptions &options;
  DecisionLog &log;
};

struct Group;

/// A set of elements that a group's kernel walks.
struct Domain {
  enum Role {
    /// The outputs, or one operand of the concatenate that is the output.
    Output,
    /// A dot's operand, on its way into shared memory.
    Prologue,
    /// More elements than memory should hold, so all that they are computed
    /// from is fused.
    Unstored,
    Other
  };
  Group *group;
  Role role;
  int64_t size;
  Index position;
};

/// A group reads a tensor at `index` for each position of a domain.
struct Access {
  Domain *domain;
  Index index;
  /// How many elements that computes in all.
  double count;
  bool isExact = true;
};
using Accesses = llvm::SmallVector<Access, 2>;

/// The ops of one future work.
struct Group {
  Group(std::optional<WorkKind> kind, int64_t position)
      : kind(kind), position(position) {}

  /// Whether it has only ops that need no particular walk.
  bool isPlain() const { return !kind && !elements; }

  /// Nothing until some op settles it.
  std::optional<WorkKind> kind;
  int64_t position;
  OpSet ops;
  llvm::SetVector<mlir::Value> outputs;
  llvm::DenseSet<mlir::Value> inputs;
  /// Null if the group can take no more outputs.
  Domain *output = nullptr;
  /// The op whose leading operands are updated in place, if any.
  mlir::Operation *update = nullptr;

  /// Whether its kernel skips what a mask hides, if it computes that mask.
  bool skipsMasked = false;

  /// Set once the group works on rows: all their elements, and one for each.
  Domain *elements = nullptr;
  LineLayout rows;
  /// Whether it needs more than one result of a reduction for each row.
  bool revisitsRows = false;
  /// Whether a row's reductions must commute, and cannot be stored.
  bool hidesReductions = false;
  size_t reductions = 0;
  /// The length and the number of the reductions that each domain reads.
  llvm::DenseMap<Domain *, std::pair<int64_t, size_t>> reduced;
};

/// Whether each position of the domain reads the same one of the tensor.
bool isIdentity(const Access &access, mlir::Value tensor);
bool hasRoom(const Group &group, mlir::Operation *op);
Group &findEarliestGroup(llvm::ArrayRef<Access> reads);
Accesses filterByGroup(llvm::ArrayRef<Access> reads, const Group &group);
/// The tensor that the lines are mostly computed from.
mlir::Value findSource(const Lines &lines);
/// Whether the rows are too few and too long for one block each.
bool isLongLoneRow(const LineLayout &rows, const Gpu &gpu);

class Fusion;

/// One kind's part in the fusion of one function. Each step asks the kinds in
/// the order of their list.
class Grouper {
public:
  explicit Grouper(Fusion &fusion) : fusion(fusion) {}
  virtual ~Grouper() = default;

  /// First: may copy an op whose results come from several kernels.
  virtual void separate() {}
  /// Forward: claims the ops of its patterns. Fails if one that is required
  /// cannot be fused.
  virtual mlir::LogicalResult claim() { return mlir::success(); }
  /// Once all kinds have claimed, makes a group of each pattern.
  virtual void groupClaimed() {}

  /// Backward: may place an op that is still free, and says whether it has.
  virtual bool place(mlir::Operation *op) { return false; }
  /// Tries to add a hero to the group that reads it. Gives the reason why not,
  /// or an empty one. Nothing leaves the hero to the next kind.
  virtual std::optional<llvm::StringRef>
  attach(mlir::Operation *hero, llvm::ArrayRef<Access> reads, bool isStored) {
    return std::nullopt;
  }
  /// Its kind, if it can run this hero with nothing after it.
  virtual std::optional<WorkKind> adoptHero(mlir::Operation *hero) {
    return std::nullopt;
  }

  /// Last: its kind, if it runs the work of a group that no op has settled.
  virtual std::optional<WorkKind> adoptGroup(const Group &group, WorkOp work) {
    return std::nullopt;
  }

protected:
  Fusion &fusion;
};

using GrouperFactory = std::unique_ptr<Grouper> (*)(Fusion &);

template <typename Derived>
std::unique_ptr<Grouper> createGrouper(Fusion &fusion) {
  return std::make_unique<Derived>(fusion);
}

class Fusion : public Planning {
public:
  Fusion(mlir::func::FuncOp function, const Planning &planning)
      : Planning(planning), function(function) {}

  /// Replaces the ops with works, which have no schedule yet.
  mlir::LogicalResult run(llvm::ArrayRef<GrouperFactory> kinds);

  // The rest is for groupers.

  // Fusion.cpp
  Group &addGroup(std::optional<WorkKind> kind, mlir::Operation *last);
  Domain *addDomain(Group &group, Domain::Role role, int64_t size);
  void addAccess(mlir::Value tensor, const Access &access);
  void readAll(mlir::Value tensor, Domain *domain, double repeats = 1);
  void requireInMemory(mlir::Value tensor, int64_t before);
  /// Whether the op is one that some group may compute.
  static bool isFusible(mlir::Operation *op);
  llvm::SmallVector<mlir::Value> findNeededResults(mlir::Operation *op);

  // GroupEpilogues.cpp
  /// A group of a hero, the `inner` ops before it, and the epilogues of some of
  /// its `results`. It takes a later `twin` along if it can: a hero whose one
  /// result the kernel has at the same positions as the first.
  Group &groupWithEpilogue(WorkKind kind, mlir::ValueRange results,
                           const OpSet &inner, mlir::Operation *twin = nullptr);
  /// Reads an operand of which each element serves `reusingExtent` sums.
  void readOperand(Group &group, mlir::Value operand, int64_t reusingExtent);

  // GroupProducers.cpp
  /// What computing one element of a tensor takes, with all its producers
  /// fused.
  struct Cone {
    double instructions = 0, bytes = 0;
    /// A reduction of rows that would come along, and one of the tensor's size.
    std::optional<LineLayout> rowReduce;
    bool isReduced = false, hasIota = false;
  };
  Cone summarize(mlir::Value tensor);
  Access startGroup(mlir::Operation *op);

  // GroupHeroes.cpp
  std::optional<LineLayout> matchRows(llvm::ArrayRef<Access> reads,
                                      const LineLayout &lines);
  /// Lets a hero settle the kind of a plain group that reads its results where
  /// they stand. Gives the reason why not, or an empty one.
  llvm::StringRef attachInPlace(mlir::Operation *hero,
                                llvm::ArrayRef<Access> reads, WorkKind kind);
  void holdRows(Group &group, const LineLayout &rows);
  /// The results of the reductions that would share threads with one more that
  /// `reader` reads. Nothing if there is no room for it.
  std::optional<size_t> countReductionsWith(ReduceOp reduce,
                                            const Access &reader);
  /// Adds a reduction whose inputs the group walks as `inputs`.
  void addReduction(ReduceOp reduce, const Access &reader, Domain *inputs,
                    size_t count);

  mlir::func::FuncOp function;
  IndexSpace space;
  /// The ops that the forward phase took.
  llvm::DenseSet<mlir::Operation *> claimedOps;
  /// Heroes that one kind has all but matched, and others leave out of
  /// patterns.
  llvm::DenseSet<mlir::Operation *> nearMatches;
  llvm::DenseMap<mlir::Value, Accesses> accesses;
  /// The tensors that must be in memory, and by which position.
  llvm::DenseMap<mlir::Value, int64_t> deadlines;

private:
  /// The first answer that some kind gives.
  template <typename Question>
  std::invoke_result_t<Question, Grouper &> ask(Question question) {
    for (const std::unique_ptr<Grouper> &grouper : groupers)
      if (auto answer = question(*grouper))
        return answer;
    return {};
  }

  // Fusion.cpp
  mlir::LogicalResult outline();

  // GroupEpilogues.cpp
  void readSideOperands(Group &group, const OpSet &ops);

  // GroupProducers.cpp
  void fuse(mlir::Operation *op, const Access &access);
  bool staysUnstored(mlir::Operation *op, llvm::ArrayRef<Access> reads);
  llvm::StringRef findFusionRefusal(mlir::Operation *op, Accesses &reads);
  bool tryHost(mlir::Value tensor, llvm::ArrayRef<Access> reads, Group &host);
  Group *findSibling(mlir::Operation *op);
  void visitProducer(mlir::Operation *op);

  // GroupHeroes.cpp
  llvm::StringRef attach(mlir::Operation *hero, llvm::ArrayRef<Access> reads,
                         bool isStored);
  bool joinSibling(ReduceOp reduce, llvm::ArrayRef<Access> reads);
  mlir::LogicalResult visitHero(mlir::Operation *op);

  llvm::SmallVector<std::unique_ptr<Grouper>> groupers;
  llvm::DenseMap<mlir::Operation *, int64_t> positions;
  std::deque<Group> groups;
  std::deque<Domain> domains;
  /// The reduction placed last for each source and count of lines.
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, std::pair<ReduceOp, Group *>>
      reducers;
};

/// A work that computes `outputs` with copies of `ops`, which are in order.
/// `update`, if given, has the work's destinations as its leading operands.
WorkOp createWork(mlir::OpBuilder &builder, WorkKind kind,
                  llvm::ArrayRef<mlir::Operation *> ops,
                  mlir::ValueRange outputs, mlir::Operation *update = nullptr);
/// Both also erase the empty tensors that only this work had as destinations.
void setDestinations(WorkOp work, mlir::ValueRange destinations);
void eraseWithDestinations(WorkOp work);

} // namespace accy

#endif // ACCY_TRANSFORMS_FUSION_H
