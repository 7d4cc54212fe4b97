//===- Registers.cpp - The registers that a thread's code needs -----------===//
//
// The ops are taken in the order in which they stand, and a value lives from
// its op to its last use, or to the end of a loop that uses it. ptxas reorders,
// and computes some addresses again, so it may need a few more or fewer.
//
// It overlaps a trip's accesses of global memory with the products, wherever
// they stand. So those count as under way through the whole trip.
//
//===----------------------------------------------------------------------===//

#include "Accy/Analysis/Registers.h"

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Support/Gpu.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace accy;

static constexpr int64_t kRegisterBits = 32;
/// What each libdevice function of a batch holds beside its result. ptxas
/// interleaves them less in an innermost loop than where no product waits.
static constexpr int64_t kFunctionBitsInLoop = 2 * kRegisterBits,
                         kFunctionBitsAfter = 13 * kRegisterBits / 2;
static constexpr int64_t kFunctionOps = 16;
static constexpr int64_t kAddressBits = 2 * kRegisterBits;
/// ptxas moves no more loads than fill this.
static constexpr int64_t kMostMovedBits = 22 * kRegisterBits;

namespace {
/// Time is an op's number in the order of the text.
class Liveness {
public:
  explicit Liveness(Region &code) {
    if (code.empty())
      return;
    visit(code);
    hoistEpilogue(code.front());
  }

  LiveRegisters countMost() const;

private:
  struct Life {
    int64_t bits = 0, begin = 0, end = 0;
  };

  void hoistEpilogue(Block &block);
  void overlapAccesses(scf::ForOp loop, int64_t begin);
  void visit(Region &region);
  void visit(Operation *op);
  int64_t countBits(Value value) const;
  void define(Value value) { lives[value] = {countBits(value), now, now}; }
  void use(Value value, Operation *user);
  void widen(Value index);
  std::vector<int64_t> addUp(ArrayRef<Life> some) const;

  int64_t now = 0, endOfLoops = 0;
  /// Values that a block's threads agree on, which have registers of their own.
  DenseSet<Value> uniform;
  DenseMap<Value, Life> lives;
  SmallVector<Life> temporaries, functions;
  /// The times at which the sums of products appear.
  SmallVector<int64_t> products;
  /// The times of the products that a warp does by itself.
  SmallVector<int64_t> ownProducts;
  /// For each loop, the values from before it that it uses.
  DenseMap<Operation *, SmallVector<Value>> invariants;
};
} // namespace

/// The value in whose register this one is found, but for an immediate offset.
static Value getHolder(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    if (auto pointer = dyn_cast<PointerOp>(op))
      value = pointer.getIndex();
    else if (isa<arith::BitcastOp, arith::IndexCastOp, LLVM::BitcastOp,
                 LLVM::PtrToIntOp>(op) ||
             (isa<arith::AddIOp>(op) && value.getType().isIndex() &&
              matchPattern(op->getOperand(1), m_Constant())))
      value = op->getOperand(0);
    else
      break;
  }
  return value;
}

static bool isLongFunction(Operation *op) {
  if (!isa_and_present<math::MathDialect>(op->getDialect()) ||
      isa<math::FmaOp, math::AbsFOp>(op))
    return false;
  auto flags = dyn_cast<arith::ArithFastMathInterface>(op);
  return flags && !bitEnumContainsAny(flags.getFastMathFlagsAttr().getValue(),
                                      arith::FastMathFlags::afn);
}

static bool extractsSum(Operation *op) {
  auto member = dyn_cast<LLVM::ExtractValueOp>(op);
  auto source = member
                    ? member.getContainer().getDefiningOp<LLVM::InlineAsmOp>()
                    : nullptr;
  return source && source.getAsmString().contains("mma_async");
}

static bool isOwnProduct(Operation *op) {
  auto call = dyn_cast<LLVM::CallIntrinsicOp>(op);
  return isa<NVVM::MmaOp>(op) || (call && call.getIntrin().contains(".mma."));
}

int64_t Liveness::countBits(Value value) const {
  Type type = value.getType();
  Operation *op = value.getDefiningOp();
  // The members of a struct count once they are extracted.
  if (uniform.contains(value) || isa<MemRefType, LLVM::LLVMStructType>(type))
    return 0;
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.getNumElements() * vector.getElementTypeBitWidth();
  if (!type.isIntOrFloat())
    return kRegisterBits;
  int64_t width = type.getIntOrFloatBitWidth(),
          whole = std::max(width, kRegisterBits);
  // Narrow values are packed, unless each arrives by itself.
  if (width > 1 && isa_and_present<memref::LoadOp, scf::IfOp>(op))
    return whole;
  if (isa_and_present<arith::SelectOp>(op))
    for (Value choice : op->getOperands().drop_front())
      width = std::max(width,
                       std::min(whole, lives.lookup(getHolder(choice)).bits));
  return width;
}

void Liveness::use(Value value, Operation *user) {
  value = getHolder(value);
  // What comes from outside the code lives from its start.
  if (!lives.contains(value))
    lives.insert(
        {value, {matchPattern(value, m_Constant()) ? 0 : countBits(value)}});
  lives[value].end = now;
  Operation *outermost = nullptr;
  for (Operation *op = user; op->getParentRegion() != value.getParentRegion();)
    if (op = op->getParentOp(); isa<LoopLikeOpInterface>(op))
      outermost = op;
  if (outermost)
    invariants[outermost].push_back(value);
}

/// The index of an access to one of the kernel's buffers, or null.
static Value getGlobalIndex(Operation *op) {
  auto [buffer, index] =
      TypeSwitch<Operation *, std::pair<Value, Value>>(op)
          .Case<memref::LoadOp, memref::StoreOp>([](auto access) {
            return std::pair<Value, Value>(
                access.getMemRef(),
                access.getIndices().empty() ? Value() : access.getIndices()[0]);
          })
          .Case<vector::LoadOp, vector::StoreOp>([](auto access) {
            return std::pair<Value, Value>(access.getBase(),
                                           access.getIndices()[0]);
          })
          .Case([](PointerOp pointer) {
            return std::pair<Value, Value>(pointer.getMemref(),
                                           pointer.getIndex());
          })
          .Default([](Operation *) { return std::pair<Value, Value>(); });
  return isa_and_present<BlockArgument>(buffer) ? index : Value();
}

/// An address has 64 bits, and so has the part of it that a loop keeps.
void Liveness::widen(Value index) {
  SmallVector<Value, 3> parts{getHolder(index)};
  if (auto sum = parts[0].getDefiningOp<arith::AddIOp>())
    parts.append({getHolder(sum.getLhs()), getHolder(sum.getRhs())});
  for (Value part : parts)
    if (auto life = lives.find(part); life != lives.end() && life->second.bits)
      life->second.bits = kAddressBits;
}

void Liveness::visit(Operation *op) {
  int64_t begin = ++now;
  if (extractsSum(op))
    products.push_back(now);
  if (isOwnProduct(op))
    ownProducts.push_back(now);
  if (Value index = getGlobalIndex(op))
    widen(index);
  auto around = op->getParentOfType<scf::ForOp>();
  if (isLongFunction(op) && (!around || around.getOps<scf::ForOp>().empty()))
    functions.push_back({around ? kFunctionBitsInLoop : kFunctionBitsAfter, now,
                         now + kFunctionOps});
  if (op->getNumResults() == 1 &&
      getHolder(op->getResult(0)) != op->getResult(0))
    return;
  for (Value operand : op->getOperands())
    use(operand, op);
  auto isUniform = [&](Value value) {
    return uniform.contains(getHolder(value)) ||
           matchPattern(value, m_Constant());
  };
  if (auto loop = dyn_cast<scf::ForOp>(op);
      loop && isUniform(loop.getLowerBound()))
    uniform.insert(loop.getInductionVar());
  for (Region &region : op->getRegions())
    visit(region);
  if (op->getNumRegions() > 0)
    for (Value value : invariants.lookup(op))
      lives[value].end = now;

  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    hoistEpilogue(*loop.getBody());
    overlapAccesses(loop, begin);
    endOfLoops = now;
  }

  auto isIndexOrTruth = [](Type type) {
    return type.isIndex() || type.isInteger(1);
  };
  if (op->getNumRegions() == 0 && !isa<gpu::ThreadIdOp>(op) &&
      (op->getNumOperands() == 0 ||
       llvm::all_of(op->getResultTypes(), isIndexOrTruth)) &&
      llvm::all_of(op->getOperands(), isUniform) && isMemoryEffectFree(op))
    uniform.insert_range(op->getResults());
  for (Value result : op->getResults())
    define(result);
}

void Liveness::visit(Region &region) {
  for (Block &block : region) {
    for (Value argument : block.getArguments())
      define(argument);
    for (Operation &op : block)
      visit(&op);
  }
}

/// Where what follows a block's last loop has functions, fast ones too, ptxas
/// starts the widest loads as the loop ends, and a batch of functions with
/// them.
void Liveness::hoistEpilogue(Block &block) {
  auto loops = llvm::to_vector(block.getOps<scf::ForOp>());
  if (loops.empty())
    return;
  auto epilogue = llvm::make_pointer_range(
      llvm::make_range(std::next(loops.back()->getIterator()), block.end()));
  if (llvm::none_of(epilogue, isLongFunction))
    return;
  temporaries.push_back(
      {kFunctionOps * kFunctionBitsInLoop, endOfLoops, endOfLoops + 1});
  for (Operation *op : epilogue)
    if (isa<vector::LoadOp>(op) && getGlobalIndex(op))
      if (Life &life = lives[op->getResult(0)]; life.bits == 8 * kVectorBytes)
        life.begin = std::min(life.begin, endOfLoops);
}

/// Whether its elements are unpacked or converted before they are used.
static bool changesForm(Value loaded) {
  if (llvm::all_of(loaded.getUsers(), llvm::IsaPred<vector::BitCastOp>))
    return false;
  return getElementTypeOrSelf(loaded).getIntOrFloatBitWidth() < kRegisterBits ||
         llvm::any_of(
             loaded.getUsers(),
             [](Operation *user) {
               return isa<vector::ExtractOp>(user)
                          ? changesForm(user->getResult(0))
                          : isa<arith::TruncFOp>(user);
             });
}

/// Accesses are issued in turn, so one address is under way. A load whose
/// elements change their form is held in both, each with its own address,
/// and one of f32 as it is, unless it spans a product as it stands, and so is
/// counted already.
void Liveness::overlapAccesses(scf::ForOp loop, int64_t begin) {
  auto spansProduct = [&](int64_t from, int64_t to) {
    const int64_t *next = llvm::lower_bound(ownProducts, from);
    return next != ownProducts.end() && *next < to;
  };
  if (!spansProduct(begin, now))
    return;
  auto countUnderWay = [&](Value loaded) -> int64_t {
    Life life = lives.lookup(loaded);
    // Zeros for what is outside take the place of the loaded value.
    if (loaded.hasOneUse() && isa<arith::SelectOp>(*loaded.user_begin()))
      life.end = lives.lookup(loaded.user_begin()->getResult(0)).end;
    if (spansProduct(life.begin, life.end))
      return 0;
    if (!changesForm(loaded))
      return getElementTypeOrSelf(loaded).isF32() ? life.bits : 0;
    auto vector = dyn_cast<VectorType>(loaded.getType());
    int64_t elements = vector ? vector.getNumElements() : 1;
    return kAddressBits + std::max(life.bits, elements * kRegisterBits);
  };
  int64_t issuing = 0, loading = 0;
  loop.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    bool loads = isa<memref::LoadOp, vector::LoadOp>(op) && getGlobalIndex(op);
    if (loads || isa<NVVM::CpAsyncOp>(op))
      issuing = kAddressBits;
    if (loads)
      loading += countUnderWay(op->getResult(0));
    return isa<scf::ForOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  temporaries.push_back(
      {issuing + std::min(loading, kMostMovedBits), begin, now});
}

/// The bits that are alive at each time.
std::vector<int64_t> Liveness::addUp(ArrayRef<Life> some) const {
  std::vector<int64_t> bits(now + kFunctionOps + 1);
  for (const Life &life : some) {
    bits[life.begin] += life.bits;
    bits[life.end] -= life.bits;
  }
  std::partial_sum(bits.begin(), bits.end(), bits.begin());
  return bits;
}

LiveRegisters Liveness::countMost() const {
  SmallVector<Life> all = temporaries;
  llvm::append_range(all, llvm::make_second_range(lives));
  std::vector<int64_t> values = addUp(all), inFunctions = addUp(functions);
  auto raise = [](int64_t &most, int64_t bits) {
    most = std::max(most, llvm::divideCeilSigned(bits, kRegisterBits));
  };
  LiveRegisters most;
  for (auto [bits, more] : llvm::zip_equal(values, inFunctions)) {
    raise(most.values, bits);
    raise(most.withFunctions, bits + more);
  }
  for (int64_t time : products)
    raise(most.atProducts, values[time]);
  return most;
}

LiveRegisters accy::countLiveRegisters(Region &code) {
  return Liveness(code).countMost();
}
