//===- Launches.cpp - Independent works share a launch --------------------===//
//
// Each work moves up to one of the latest launches that it need not follow, if
// their kernels suit each other. The works are on buffers by now, so an update
// in place is a dependency like any other. accy-join-kernels does the rest.
//
//===----------------------------------------------------------------------===//

#include "Steps.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Indexing.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Dialect/Accy/Schedule.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/Fusion.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace accy;

/// So many bytes move in about the time of a launch.
static constexpr int64_t kSmallBytes = 4 << 20;
/// Beside so many, a launch's own time no longer shows.
static constexpr int64_t kLargeBytes = 256 << 20;
/// Each member is a copy of its kernel's code.
static constexpr size_t kMostMembers = 96;
/// The parameters must also hold the tensor maps of kernels with rings.
static constexpr size_t kMostMembersWithRings = 3, kMostBuffersWithRings = 30;
/// A larger block limits the registers of each thread.
static constexpr int64_t kMostWidenedThreads = 256;
static constexpr size_t kMostLaunchesBack = 8;

namespace {
struct Member {
  explicit Member(WorkOp work);

  WorkOp work;
  Schedule schedule;
  /// Those that it touches, and those of the temporaries that it writes.
  int64_t bytes = 0, temporaryBytes = 0;
};

struct Launch {
  bool accepts(const Member &member,
               function_ref<bool(Member, Member)> fit) const;
  void add(const Member &member);
  void mark();

  SmallVector<Member, 1> members;
  DenseSet<Value> buffers;
};
} // namespace

Member::Member(WorkOp work)
    : work(work), schedule(Schedule::find(work).value_or(Schedule())) {
  for (BlockArgument tensor : work.getBody().getArguments())
    bytes += countTypicalBytes(tensor);
  for (auto [output, tensor] :
       llvm::zip_equal(work.getOutputs(), work.getOutputArguments()))
    if (output.getDefiningOp<memref::AllocOp>())
      temporaryBytes +=
          getStorage(tensor).countTypical() * getElementBytes(output.getType());
}

/// A joined kernel has the most threads, registers and shared memory that any
/// member needs. That must not slow a large one down.
static bool suit(Member lhs, Member rhs) {
  if (lhs.bytes < rhs.bytes)
    std::swap(lhs, rhs);
  const Schedule &large = lhs.schedule, &small = rhs.schedule;
  bool isSameKind = lhs.work.getKind() == rhs.work.getKind();
  if (!large.threads || !small.threads || large.persistent ||
      lhs.bytes > kLargeBytes)
    return false;
  if (large.stages || small.stages)
    return isSameKind && large == small && large.tileK;
  if (large.threads != small.threads &&
      (std::max(large.threads, small.threads) > kMostWidenedThreads ||
       (large.threads < small.threads ? lhs : rhs).bytes > kSmallBytes))
    return false;
  return isSameKind || lhs.bytes <= kSmallBytes;
}

/// Rings that one dynamic tensor feeds may suit each other in some variants,
/// whatever their typical schedules. So may works that no typical call runs.
static bool maySuit(Member lhs, Member rhs) {
  for (Member *member : {&lhs, &rhs})
    if (getCondition(member->work).getTypical() == 0)
      member->bytes = 0;
  auto isShared = [&](BlockArgument input) {
    return !getStorage(input).isWhole() &&
           llvm::is_contained(rhs.work.getInputs(),
                              lhs.work->getOperand(input.getArgNumber()));
  };
  return suit(lhs, rhs) ||
         (lhs.schedule.tileK && rhs.schedule.tileK &&
          llvm::any_of(lhs.work.getInputArguments(), isShared));
}

bool Launch::accepts(const Member &member,
                     function_ref<bool(Member, Member)> fit) const {
  bool hasRing = member.schedule.stages > 0;
  return members.size() < (hasRing ? kMostMembersWithRings : kMostMembers) &&
         buffers.size() + member.work->getNumOperands() <=
             (hasRing ? kMostBuffersWithRings : kMostKernelArguments) &&
         llvm::all_of(
             members, [&](const Member &other) { return fit(other, member); });
}

void Launch::add(const Member &member) {
  members.push_back(member);
  buffers.insert_range(member.work->getOperands());
}

void Launch::mark() {
  for (auto [before, member] : llvm::zip(members, llvm::drop_begin(members))) {
    WorkOp previous = before.work, work = member.work;
    previous->setAttr(kJoinsNextAttrName, UnitAttr::get(work.getContext()));
    work->moveAfter(previous);
    for (Value buffer : work.getOperands())
      if (Operation *source = buffer.getDefiningOp();
          source && source->getBlock() == work->getBlock() &&
          work->isBeforeInBlock(source))
        source->moveBefore(work);
  }
}

void accy::shareLaunches(Block &block) {
  SmallVector<Launch, 0> launches;
  // For each buffer, the launches up to its last reader, and its last writer.
  DenseMap<Value, size_t> reads, writes;
  for (WorkOp work : block.getOps<WorkOp>()) {
    Member member(work);
    // Its temporaries would be live for longer.
    size_t back = member.temporaryBytes > kSmallBytes ? 1 : kMostLaunchesBack;
    size_t place = launches.size() - std::min(back, launches.size());
    for (Value buffer : work.getOperands())
      place = std::max(place, writes.lookup(buffer));
    for (Value buffer : work.getOutputs())
      place = std::max(place, reads.lookup(buffer));
    while (place < launches.size() && !launches[place].accepts(member, maySuit))
      ++place;
    launches.resize(std::max(launches.size(), place + 1));
    launches[place].add(member);
    for (Value buffer : work.getInputs())
      reads[buffer] = std::max(reads[buffer], place + 1);
    for (Value buffer : work.getOutputs())
      writes[buffer] = place + 1;
  }

  for (Launch &launch : launches)
    launch.mark();
}

void accy::joinSuited(ArrayRef<WorkOp> works, size_t count) {
  // Variants for other calls share a kernel only if that saves a launch.
  DenseMap<Attribute, size_t> takers;
  for (WorkOp work : works)
    ++takers[work->getAttr(kWhenAttrName)];
  SmallVector<Launch, 0> launches;
  for (WorkOp work : works) {
    // Before the last, every one's buffers are defined.
    if (work != works.back())
      work->moveBefore(works.back());
    work->removeAttr(kJoinsNextAttrName);
    Member member(work);
    Attribute when = work->getAttr(kWhenAttrName);
    Launch *launch = llvm::find_if(launches, [&](const Launch &each) {
      Attribute theirs = each.members[0].work->getAttr(kWhenAttrName);
      return (theirs == when ||
              (!member.schedule.stages && takers[when] < count &&
               takers[theirs] < count)) &&
             each.accepts(member, suit);
    });
    (launch == launches.end() ? launches.emplace_back() : *launch).add(member);
  }
  for (Launch &launch : launches)
    launch.mark();
}
