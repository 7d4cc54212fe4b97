//===- XlaAbi.h - The part of XLA's foreign function interface that is used ==//
//
// XLA keeps these layouts stable, so declaring them spares the build jaxlib.
// test/python/api/xla_caller.cpp holds them to jaxlib's own header.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_PYTHON_XLAABI_H
#define ACCY_PYTHON_XLAABI_H

#include <cstddef>
#include <cstdint>

namespace accy::python::xla {

struct Error;
struct Context;

struct Extension {
  static constexpr int kMetadata = 1;

  size_t size;
  int type;
  Extension *next;
};

/// How most structures start.
template <typename Self>
struct Sized {
  size_t size = sizeof(Self);
  Extension *extension = nullptr;
};

struct Version : Sized<Version> {
  int major = 0;
  int minor = 3;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata *metadata;
};

struct NewError : Sized<NewError> {
  static constexpr int kInternal = 13;

  const char *message = nullptr;
  int code = kInternal;
};

/// A question about the context of a call.
template <typename Answer>
struct Query : Sized<Query<Answer>> {
  Context *context = nullptr;
  Answer answer = {};
};

struct Api : Sized<Api> {
  Version version;
  const void *internal;
  Error *(*createError)(NewError *);
  void *unused[3];
  Error *(*getStream)(Query<void *> *);
  void *alsoUnused[12];
  Error *(*getDeviceOrdinal)(Query<int32_t> *);
};

struct Buffer : Sized<Buffer> {
  int elementType;
  void *data;
  int64_t rank;
  const int64_t *sizes;
};

struct Buffers : Sized<Buffers> {
  int64_t count;
  const int *kinds;
  Buffer **items;
};

struct Text {
  const char *data;
  size_t size;
};

struct Attributes : Sized<Attributes> {
  static constexpr int kText = 4;

  int64_t count;
  const int *kinds;
  Text **names;
  void **values;
};

struct Frame : Sized<Frame> {
  const Api *api;
  Context *context;
  int stage;
  Buffers arguments, results;
  Attributes attributes;
};

} // namespace accy::python::xla

#endif // ACCY_PYTHON_XLAABI_H
