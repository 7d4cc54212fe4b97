//===- JoinKernels.cpp - The accy-join-kernels pass -----------------------===//
//
// The blocks of a joined kernel are those of its members, one after another. A
// block finds its member by a binary search, and runs a copy of that kernel.
// Where a call decides a member's blocks, the places of those after it are
// sizes. A member has no blocks in a call that it is not for.
//
//===----------------------------------------------------------------------===//

#include "JoinedReport.h"

#include "Accy/Analysis/Indexing.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Dialect/Accy/Schedule.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Gpu.h"
#include "Accy/Support/Grid.h"
#include "Accy/Transforms/Bufferize.h"
#include "Accy/Transforms/Fusion.h"
#include "Accy/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"

namespace accy {
#define GEN_PASS_DEF_JOINKERNELSPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

namespace {
struct Member {
  gpu::LaunchFuncOp launch;
  gpu::GPUFuncOp kernel;
  Size firstBlock, blocks;
  int64_t threads;
  /// The joined kernel's argument for each of its own.
  SmallVector<unsigned> arguments;
};

/// The bytes of an allocation that one of the joined kernel's arguments is.
struct Buffer {
  explicit Buffer(Value operand);
  bool overlaps(const Buffer &other) const {
    return root == other.root && begin < other.end && other.begin < end;
  }

  Value operand, root;
  /// In a typical call, if `slot` says that they depend on the call.
  int64_t begin = 0, end = INT64_MAX;
  Attribute slot;
  Coverage coverage;
  bool isWritten = false;
  /// The numbers of the members that take it.
  SmallVector<size_t, 1> users;
};

class Joiner {
public:
  explicit Joiner(ModuleOp module)
      : module(module), report(module),
        declared(Signature::find(module).value_or(Signature()).getSymbols()) {}
  LogicalResult run();

private:
  Size widen(const Size &size) const;
  LogicalResult addMember(gpu::LaunchFuncOp launch);
  LogicalResult makeRoom(gpu::GPUFuncOp kernel);
  LogicalResult checkIndependence();
  LogicalResult join();
  gpu::GPUFuncOp createKernel(ArrayRef<unsigned> order);
  void dispatch(ImplicitLocOpBuilder &builder, ArrayRef<Member> some,
                ValueRange arguments);
  void inlineMember(ImplicitLocOpBuilder &builder, Member member,
                    ValueRange arguments);

  ModuleOp module;
  JoinedReport report;
  SmallVector<Symbol> declared;
  SymbolTableCollection symbols;
  llvm::StringMap<gpu::GPUFuncOp> made;
  SetVector<Operation *> inlined;

  // Of the launches that are being joined.
  Attribute sharedWhen;
  SmallVector<Member> members;
  SmallVector<Buffer> buffers;
  Size blocks;
  int64_t mostBlocks = 0, threads = 0;
  size_t sizes = 0;
};
} // namespace

Buffer::Buffer(Value operand) : operand(operand), root(operand) {
  if (isSupportedBuffer(operand.getType()))
    coverage = countElements(operand);
  if (auto storage = root.getDefiningOp<StorageOp>())
    root = storage.getBuffer();
  auto view = root.getDefiningOp<memref::ViewOp>();
  if (!view)
    return;
  root = view.getSource();
  slot = view->getAttr(kSlotAttrName);
  if (std::optional<Sizes> place = readSizes(slot)) {
    begin = (*place)[0].getTypical();
    end = begin + (*place)[1].getTypical();
    return;
  }
  int64_t offset = getConstantIntValue(view.getByteShift()).value_or(-1);
  if (llvm::isUInt<62>(offset) && isSupportedBuffer(view.getType()))
    std::tie(begin, end) =
        std::pair(offset, offset + getBufferBytes(view.getType()));
}

/// The size along x, or 0 unless it is known and the others are 1.
static int64_t getLength(DenseI32ArrayAttr sizes) {
  return sizes && sizes[1] == 1 && sizes[2] == 1 ? std::max(sizes[0], 0) : 0;
}

static InFlightDiagnostic refuse(gpu::LaunchFuncOp launch) {
  return emitError(launch.getLoc(), "the launch of @")
         << launch.getKernelName().getValue() << " cannot be joined: ";
}

static Value createSize(ImplicitLocOpBuilder &builder, const Size &size) {
  if (size.isConstant())
    return arith::ConstantIndexOp::create(builder, size.getConstant());
  return SizeOp::create(builder, builder.getIndexType(),
                        SizeAttr::get(builder.getContext(), size));
}

/// A variant's sizes must also have values in the calls that it is not for,
/// where a divisor may be 0.
Size Joiner::widen(const Size &size) const {
  return size.substitute([&](const Symbol &symbol) {
    const auto *found = llvm::find_if(
        declared, [&](const Symbol &each) { return each.name == symbol.name; });
    return Size(found == declared.end() ? symbol : *found);
  });
}

/// Sizes are parameters too, and a grid may be huge at the bounds. Neither was
/// known when the launches were marked, so a kernel that does not fit starts
/// another launch.
LogicalResult Joiner::makeRoom(gpu::GPUFuncOp kernel) {
  // Its first block and its grid are two more, and any may need a reciprocal.
  size_t own = declared.empty() ? 0 : 2;
  kernel.walk([&](SizeOp) { own += 2; });
  bool isFull = buffers.size() + kernel.getNumArguments() + sizes + own >
                    kMostKernelArguments ||
                mostBlocks + getLength(getLargestGrid(kernel)) > kMaxGridX;
  if (sizes + own > 0 && isFull && !members.empty() && failed(join()))
    return failure();
  sizes += own;
  return success();
}

LogicalResult Joiner::addMember(gpu::LaunchFuncOp launch) {
  auto kernel =
      symbols.lookupSymbolIn<gpu::GPUFuncOp>(module, launch.getKernelAttr());
  if (!kernel || !kernel.getBody().hasOneBlock() ||
      !isa<gpu::ReturnOp>(kernel.front().back()) ||
      !llvm::equal(kernel.front().getArgumentTypes(),
                   launch.getKernelOperands().getTypes()) ||
      (!members.empty() &&
       kernel->getParentOp() != members[0].kernel->getParentOp()))
    return refuse(launch) << "it needs a gpu.func of one block, with no memory "
                             "attributions, beside the others";
  if (failed(makeRoom(kernel)))
    return failure();
  std::optional<Size> needed = readSize(kernel->getAttr(kBlocksAttrName));
  bool isPersistent = Schedule::find(kernel).value_or(Schedule()).persistent;
  int64_t ownBlocks =
      getLength(needed && !isPersistent ? getLargestGrid(kernel)
                                        : kernel.getKnownGridSizeAttr());
  Member member{launch, kernel, blocks, needed.value_or(ownBlocks),
                getLength(kernel.getKnownBlockSizeAttr())};
  if (!sharedWhen)
    member.blocks = widen(member.blocks * getCondition(launch));
  if (!ownBlocks || !member.threads || member.threads % kWarpSize != 0 ||
      !isConstantIntValue(launch.getGridSizeX(), ownBlocks) ||
      launch.getAsyncToken() || !launch.getAsyncDependencies().empty() ||
      launch.hasClusterSize())
    return refuse(launch) << "it needs its kernel's known sizes, along x alone "
                             "and of whole warps, and no tokens or clusters";
  auto findTiles = [](Operation *op) {
    return llvm::any_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  if (inlined.insert(kernel) && kernel.walk(findTiles).wasInterrupted())
    return refuse(launch) << "it works on tiles; run accy-lower-tiles first";

  std::optional<Coverages> coverages =
      readCoverages(kernel->getAttr(kCoveragesAttrName));
  for (auto [number, operand] : llvm::enumerate(launch.getKernelOperands())) {
    Buffer own(operand);
    if (coverages)
      own.coverage = (*coverages)[number];
    Buffer *buffer = llvm::find_if(buffers, [&](const Buffer &other) {
      return other.root == own.root && other.begin == own.begin &&
             other.slot == own.slot &&
             other.operand.getType() == operand.getType();
    });
    if (buffer == buffers.end())
      buffer = &buffers.emplace_back(own);
    buffer->isWritten |= !kernel.getArgAttr(number, kReadOnlyAttrName);
    buffer->users.push_back(members.size());
    member.arguments.push_back(buffer - buffers.begin());
  }
  blocks = blocks + member.blocks;
  mostBlocks += ownBlocks;
  threads = std::max(threads, member.threads);
  members.push_back(member);
  if (mostBlocks > kMaxGridX || buffers.size() > kMostKernelArguments)
    return refuse(launch) << "it would be past the limit of 2^31 - 1 blocks or "
                          << kMostKernelArguments << " buffers";
  return success();
}

void Joiner::inlineMember(ImplicitLocOpBuilder &builder, Member member,
                          ValueRange arguments) {
  Value joinedBlock = gpu::BlockIdOp::create(builder, gpu::Dimension::x);
  Value block = arith::SubIOp::create(builder, joinedBlock,
                                      createSize(builder, member.firstBlock));
  Value ownBlocks = createSize(builder, member.blocks),
        ownThreads = createSize(builder, member.threads);
  OpBuilder::InsertionGuard guard(builder);
  if (member.threads < threads) {
    Value isNeeded = arith::CmpIOp::create(
        builder, arith::CmpIPredicate::ult,
        gpu::ThreadIdOp::create(builder, gpu::Dimension::x), ownThreads);
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, isNeeded).thenBlock());
  }
  IRMapping mapping;
  for (auto [own, number] :
       llvm::zip_equal(member.kernel.getArguments(), member.arguments))
    mapping.map(own, arguments[number]);
  for (Operation &op : member.kernel.front().without_terminator())
    builder.clone(op, mapping);
  if (!sharedWhen)
    builder.getBlock()->walk([&](SizeOp op) {
      op.setValueAttr(
          SizeAttr::get(op.getContext(), widen(op.getValue().getValue())));
    });

  auto replaceAlongX = [&](auto op, Value with) {
    if (op.getDimension() == gpu::Dimension::x &&
        op.getResult() != joinedBlock) {
      op.replaceAllUsesWith(with);
      op.erase();
    }
  };
  builder.getBlock()->walk([&](Operation *op) {
    if (auto id = dyn_cast<gpu::BlockIdOp>(op)) {
      replaceAlongX(id, block);
    } else if (auto count = dyn_cast<gpu::GridDimOp>(op)) {
      replaceAlongX(count, ownBlocks);
    } else if (auto size = dyn_cast<gpu::BlockDimOp>(op)) {
      replaceAlongX(size, ownThreads);
    } else if (isa<gpu::BarrierOp>(op) && member.threads < threads) {
      builder.setInsertionPoint(op);
      auto word = [&](int64_t value) -> Value {
        return arith::ConstantIntOp::create(builder, value, 32);
      };
      Value number = word(0);
      NVVM::BarrierOp::create(builder, TypeRange(), number,
                              word(member.threads),
                              NVVM::BarrierReductionAttr(), Value());
      op->erase();
    }
  });
}

void Joiner::dispatch(ImplicitLocOpBuilder &builder, ArrayRef<Member> some,
                      ValueRange arguments) {
  if (some.size() == 1)
    return inlineMember(builder, some[0], arguments);
  size_t half = some.size() / 2;
  Value block = gpu::BlockIdOp::create(builder, gpu::Dimension::x);
  Value isEarly =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, block,
                            createSize(builder, some[half].firstBlock));
  auto branch = scf::IfOp::create(builder, isEarly, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  dispatch(builder, some.take_front(half), arguments);
  builder.setInsertionPointToStart(branch.elseBlock());
  dispatch(builder, some.drop_front(half), arguments);
}

/// `order` has the buffer behind each argument.
gpu::GPUFuncOp Joiner::createKernel(ArrayRef<unsigned> order) {
  gpu::GPUFuncOp first = members[0].kernel;
  ImplicitLocOpBuilder builder(first.getLoc(), first.getContext());
  auto types = llvm::map_to_vector(order, [&](unsigned number) {
    return buffers[number].operand.getType();
  });
  auto kernel = gpu::GPUFuncOp::create(
      builder, "joined_" + std::to_string(made.size() - 1),
      builder.getFunctionType(types, {}));
  symbols.getSymbolTable(first->getParentOp()).insert(kernel);
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                  builder.getUnitAttr());
  kernel.setKnownBlockSize({{static_cast<int32_t>(threads), 1, 1}});
  if (blocks.isConstant()) {
    kernel.setKnownGridSize({{static_cast<int32_t>(mostBlocks), 1, 1}});
  } else {
    kernel->setAttr(kBlocksAttrName, getSizeAttr(kernel.getContext(), blocks));
    kernel->setAttr(kMaxBlocksAttrName, builder.getI64IntegerAttr(mostBlocks));
  }
  setCoverages(kernel, kCoveragesAttrName,
               llvm::map_to_vector(order, [&](unsigned number) {
                 return buffers[number].coverage;
               }));
  for (auto [name, otherwise] : {std::pair(kSharedBytesAttrName, 0),
                                 {kMinBlocksAttrName, 0},
                                 {kIndexBitsAttrName, 64}}) {
    int64_t most = 0;
    for (const Member &member : members) {
      auto own = member.kernel->getAttrOfType<IntegerAttr>(name);
      most = std::max<int64_t>(most,
                               own ? own.getValue().getSExtValue() : otherwise);
    }
    if (most)
      kernel->setAttr(name, builder.getI64IntegerAttr(most));
  }

  SmallVector<Value> arguments(buffers.size());
  SmallVector<DictionaryAttr> attributes;
  for (auto [number, argument] :
       llvm::zip_equal(order, kernel.getArguments())) {
    arguments[number] = argument;
    attributes.push_back(buffers[number].isWritten
                             ? DictionaryAttr()
                             : builder.getDictionaryAttr(NamedAttribute(
                                   kReadOnlyAttrName, builder.getUnitAttr())));
  }
  kernel.setAllArgAttrs(attributes);
  builder.setInsertionPointToStart(&kernel.front());
  dispatch(builder, members, arguments);
  gpu::ReturnOp::create(builder);
  report.add(
      kernel.getNameAttr(),
      llvm::map_to_vector(
          members, [](Member each) { return each.kernel.getNameAttr(); }),
      llvm::count_if(buffers, std::not_fn(&Buffer::isWritten)));
  return kernel;
}

/// Members with different conditions may be the variants of one work.
LogicalResult Joiner::checkIndependence() {
  auto runTogether = [&](size_t lhs, size_t rhs) {
    Attribute one = members[lhs].launch->getAttr(kWhenAttrName),
              other = members[rhs].launch->getAttr(kWhenAttrName);
    return lhs != rhs && (!one || !other || one == other);
  };
  for (const Buffer &written : buffers)
    for (const Buffer &other : buffers)
      if (written.isWritten && written.overlaps(other))
        for (size_t writer : written.users)
          for (size_t user : other.users)
            if (runTogether(writer, user))
              return refuse(members[std::max(writer, user)].launch)
                     << "it takes a buffer that another writes";
  return success();
}

LogicalResult Joiner::join() {
  if (failed(checkIndependence()))
    return failure();

  // As in any kernel, the inputs come first.
  auto order = llvm::to_vector(llvm::seq<unsigned>(buffers.size()));
  llvm::sort(order, [&](unsigned lhs, unsigned rhs) {
    return std::pair(buffers[lhs].isWritten, lhs) <
           std::pair(buffers[rhs].isWritten, rhs);
  });
  // Members for opposite calls may always have as many blocks together.
  if (blocks.isConstant())
    mostBlocks = blocks.getConstant();
  std::string key;
  for (Member &member : members) {
    key += member.kernel.getName();
    if (!sharedWhen)
      key += " if " + member.blocks.str();
    for (unsigned number : member.arguments)
      key += ' ' + std::to_string(number);
    key += '\n';
  }
  gpu::GPUFuncOp &kernel = made[key];
  kernel = kernel ? kernel : createKernel(order);

  ImplicitLocOpBuilder builder(members[0].launch.getLoc(),
                               members.back().launch);
  Value one = arith::ConstantIndexOp::create(builder, 1);
  auto sizeOf = [&](int64_t size) {
    return gpu::KernelDim3{arith::ConstantIndexOp::create(builder, size), one,
                           one};
  };
  gpu::KernelDim3 grid = sizeOf(mostBlocks);
  auto launch = gpu::LaunchFuncOp::create(
      builder, kernel, grid, sizeOf(threads), Value(),
      llvm::map_to_vector(
          order, [&](unsigned number) { return buffers[number].operand; }));
  if (Attribute kind = members[0].launch->getAttr(kKindAttrName))
    launch->setAttr(kKindAttrName, kind);
  if (sharedWhen)
    launch->setAttr(kWhenAttrName, sharedWhen);
  for (Member &member : members)
    member.launch.erase();
  members.clear();
  buffers.clear();
  blocks = mostBlocks = threads = 0;
  sizes = 0;
  return success();
}

/// The launch after this one, if nothing with an effect lies between.
static gpu::LaunchFuncOp findNext(Operation *op) {
  do
    op = op->getNextNode();
  while (op && isMemoryEffectFree(op) && !isa<gpu::LaunchFuncOp>(op));
  return dyn_cast_if_present<gpu::LaunchFuncOp>(op);
}

/// The condition of the launches that join from this one on, if they agree.
static Attribute findSharedWhen(gpu::LaunchFuncOp launch) {
  Attribute when = launch->getAttr(kWhenAttrName);
  while (launch->hasAttr(kJoinsNextAttrName) && (launch = findNext(launch)))
    if (launch->getAttr(kWhenAttrName) != when)
      return {};
  return when;
}

LogicalResult Joiner::run() {
  SmallVector<gpu::LaunchFuncOp> launches;
  module.walk([&](gpu::LaunchFuncOp launch) { launches.push_back(launch); });
  for (gpu::LaunchFuncOp launch : launches) {
    bool joinsNext = launch->hasAttr(kJoinsNextAttrName);
    if (joinsNext && !findNext(launch))
      return refuse(launch) << "no launch follows it directly";
    if (members.empty())
      sharedWhen = findSharedWhen(launch);
    if ((joinsNext || !members.empty()) &&
        (failed(addMember(launch)) || (!joinsNext && failed(join()))))
      return failure();
  }
  module.walk([&](gpu::LaunchFuncOp launch) {
    inlined.remove(symbols.lookupSymbolIn(module, launch.getKernelAttr()));
  });
  for (Operation *kernel : inlined)
    kernel->erase();
  return success();
}

namespace {
struct JoinKernelsPass : accy::impl::JoinKernelsPassBase<JoinKernelsPass> {
  void runOnOperation() override {
    if (failed(Joiner(getOperation()).run()))
      signalPassFailure();
  }
};
} // namespace
