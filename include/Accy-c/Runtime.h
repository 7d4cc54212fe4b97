//===- Runtime.h - The C API that loads and launches artifacts ------------===//
//
// A function that can fail returns an error, which the caller destroys, or null
// on success. Only then does it set its last parameter. Each Destroy function
// accepts null. Threads may share any handle of this file.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_C_RUNTIME_H
#define ACCY_C_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct AccyError AccyError;
typedef struct AccyArtifact AccyArtifact;
typedef struct AccySizes AccySizes;
typedef struct AccyDevice AccyDevice;
typedef struct AccyExecutable AccyExecutable;
typedef struct AccyGraph AccyGraph;

/// A CUdeviceptr.
typedef uint64_t AccyAddress;
/// A CUstream or cudaStream_t. Null is the default stream.
typedef struct CUstream_st *AccyStream;

/// Bytes that someone else owns. Those that Accy gives are followed by a zero.
typedef struct {
  const char *data;
  size_t size;
} AccyBytes;

const char *accyGetVersion(void);

const char *accyErrorGetMessage(const AccyError *error);
/// Whether the simulator caught a kernel doing something illegal.
bool accyErrorIsFault(const AccyError *error);
void accyErrorDestroy(AccyError *error);

//===----------------------------------------------------------------------===//
// Artifacts
//===----------------------------------------------------------------------===//

/// The contents of an artifact's files. The last two may be empty.
typedef struct {
  AccyBytes plan, ptx, constants, report;
} AccyArtifactFiles;

AccyError *accyArtifactCreate(AccyArtifactFiles files, AccyArtifact **artifact);
AccyError *accyArtifactRead(const char *folder, AccyArtifact **artifact);
/// Writes all files, with this handle's entry first, or changes nothing.
AccyError *accyArtifactWrite(const AccyArtifact *artifact, const char *folder);
void accyArtifactDestroy(AccyArtifact *artifact);

/// A handle stands for the artifact's first entry. This gives one for another,
/// which shares its memory and may outlive it.
AccyError *accyArtifactGetEntry(const AccyArtifact *artifact, const char *name,
                                AccyArtifact **entry);

/// These live as long as the artifact. Of several targets they give the first.
AccyArtifactFiles accyArtifactGetFiles(const AccyArtifact *artifact);
const char *accyArtifactGetTarget(const AccyArtifact *artifact);

size_t accyArtifactGetNumArguments(const AccyArtifact *artifact);
size_t accyArtifactGetNumResults(const AccyArtifact *artifact);
/// These two give an empty text for what has no name.
const char *accyArtifactGetArgumentName(const AccyArtifact *artifact,
                                        size_t index);
const char *accyArtifactGetResultName(const AccyArtifact *artifact,
                                      size_t index);
/// These three give -1 for an index past the end, and so do all that give
/// bytes where those depend on a call's sizes.
int64_t accyArtifactGetArgumentBytes(const AccyArtifact *artifact,
                                     size_t index);
int64_t accyArtifactGetResultBytes(const AccyArtifact *artifact, size_t index);
/// The argument whose buffer this result is, or -1.
int64_t accyArtifactGetResultAlias(const AccyArtifact *artifact, size_t index);
int64_t accyArtifactGetArenaBytes(const AccyArtifact *artifact);
/// Not 0 if an assertion, a loop or a branch depends on data. A launch then
/// waits for the stream, and no graph can hold the program.
int accyArtifactWaits(const AccyArtifact *artifact);
/// Whether it has dynamic sizes or scalar arguments, and so needs AccySizes.
bool accyArtifactIsSymbolic(const AccyArtifact *artifact);

//===----------------------------------------------------------------------===//
// The sizes of a call
//===----------------------------------------------------------------------===//

typedef struct {
  const int64_t *sizes;
  size_t rank;
} AccyShape;

/// What a call says of one argument. Only a scalar argument has a value.
typedef struct {
  size_t argument;
  AccyShape shape;
  int64_t value;
} AccyArgumentSize;

/// Solves the sizes of a call, from any of its arguments that fix them all. An
/// error names the argument that is past its bound, or disagrees with another.
/// The sizes serve every build of the entry, and may outlive the artifact.
AccyError *accySizesCreate(const AccyArtifact *artifact,
                           const AccyArgumentSize *given, size_t numGiven,
                           AccySizes **sizes);
void accySizesDestroy(AccySizes *sizes);

/// It lives as long as the sizes. An index past the end gives null and 0.
AccyShape accySizesGetResultShape(const AccySizes *sizes, size_t index);
/// These two give -1 for an index past the end.
int64_t accySizesGetArgumentBytes(const AccySizes *sizes, size_t index);
int64_t accySizesGetResultBytes(const AccySizes *sizes, size_t index);
int64_t accySizesGetArenaBytes(const AccySizes *sizes);

//===----------------------------------------------------------------------===//
// Devices
//===----------------------------------------------------------------------===//

typedef enum { AccyDriverCuda, AccyDriverSimulator } AccyDriver;

/// A device is a GPU's primary context, which the CUDA runtime API shares.
AccyError *accyDeviceOpen(AccyDriver driver, int ordinal, AccyDevice **device);
/// Opens the GPU that best suits a target, such as "sm_80".
AccyError *accyDeviceOpenFor(AccyDriver driver, const char *target,
                             AccyDevice **device);
void accyDeviceDestroy(AccyDevice *device);

const char *accyDeviceGetName(const AccyDevice *device);
int accyDeviceGetOrdinal(const AccyDevice *device);
/// The compute capability times ten.
int accyDeviceGetCapability(const AccyDevice *device);

// For callers that have no memory and streams of their own, and for the
// simulator. Each is its namesake in the CUDA driver, but accepts no bytes and
// null addresses, and an allocation is padded as bindings need.

AccyError *accyDeviceAllocate(const AccyDevice *device, size_t bytes,
                              AccyAddress *address);
AccyError *accyDeviceFree(const AccyDevice *device, AccyAddress address);
AccyError *accyDeviceAllocateAsync(const AccyDevice *device, size_t bytes,
                                   AccyStream stream, AccyAddress *address);
AccyError *accyDeviceFreeAsync(const AccyDevice *device, AccyAddress address,
                               AccyStream stream);
AccyError *accyDeviceCopyFromHost(const AccyDevice *device, AccyAddress to,
                                  const void *from, size_t bytes,
                                  AccyStream stream);
AccyError *accyDeviceCopyToHost(const AccyDevice *device, void *to,
                                AccyAddress from, size_t bytes,
                                AccyStream stream);
AccyError *accyDeviceCopy(const AccyDevice *device, AccyAddress to,
                          AccyAddress from, size_t bytes, AccyStream stream);
AccyError *accyDeviceCreateStream(const AccyDevice *device, AccyStream *stream);
AccyError *accyDeviceDestroyStream(const AccyDevice *device, AccyStream stream);
/// Waits for the stream, and reports a kernel that failed.
AccyError *accyDeviceSynchronize(const AccyDevice *device, AccyStream stream);

//===----------------------------------------------------------------------===//
// Executables
//===----------------------------------------------------------------------===//

/// The device memory of one run. Each buffer is dense, aligned to 16 bytes and
/// padded to a multiple of 4. Arguments are only read and may overlap each
/// other, unless the program marks them writable; nothing else may overlap. The
/// address of an empty buffer, of a scalar argument, or of a result that
/// aliases an argument, is ignored.
typedef struct {
  const AccyAddress *arguments;
  size_t numArguments;
  const AccyAddress *results;
  size_t numResults;
  /// Scratch of accyArtifactGetArenaBytes or accySizesGetArenaBytes, with any
  /// contents.
  AccyAddress arena;
} AccyBindings;

/// Takes the newest target that the device can run. The executable needs
/// neither handle afterwards.
AccyError *accyExecutableLoad(const AccyDevice *device,
                              const AccyArtifact *artifact,
                              AccyExecutable **executable);
/// Loads another entry of the same artifact, with the same device and the same
/// copy of the constants as `other`.
AccyError *accyExecutableLoadBeside(const AccyExecutable *other,
                                    const AccyArtifact *entry,
                                    AccyExecutable **executable);
void accyExecutableDestroy(AccyExecutable *executable);

/// Puts the kernels on the stream. It allocates no device memory and does not
/// wait, unless accyArtifactWaits. So the buffers and the executable must
/// outlive the work.
AccyError *accyExecutableLaunch(const AccyExecutable *executable,
                                AccyBindings bindings, AccyStream stream);
/// Runs the program many times, and gives the median between device events.
AccyError *accyExecutableTime(const AccyExecutable *executable,
                              AccyBindings bindings, AccyStream stream,
                              double *seconds);

/// Records a run on these buffers, which must outlive it, as a CUDA graph.
AccyError *accyGraphCapture(const AccyExecutable *executable,
                            AccyBindings bindings, AccyGraph **graph);
/// Replays it in one call to the driver, with no allocation.
AccyError *accyGraphLaunch(const AccyGraph *graph, AccyStream stream);
void accyGraphDestroy(AccyGraph *graph);

// A symbolic artifact needs these in place of their namesakes. The sizes need
// not outlive the call, and may be null for any other artifact.

AccyError *accyExecutableLaunchAt(const AccyExecutable *executable,
                                  const AccySizes *sizes, AccyBindings bindings,
                                  AccyStream stream);
AccyError *accyExecutableTimeAt(const AccyExecutable *executable,
                                const AccySizes *sizes, AccyBindings bindings,
                                AccyStream stream, double *seconds);
AccyError *accyGraphCaptureAt(const AccyExecutable *executable,
                              const AccySizes *sizes, AccyBindings bindings,
                              AccyGraph **graph);

#ifdef __cplusplus
}
#endif

#endif // ACCY_C_RUNTIME_H
