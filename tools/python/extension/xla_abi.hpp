#pragma once

// The part of XLA's foreign function interface that tensorc uses, so that the build needs no JAX. XLA promises that
// within a major version these layouts only grow at their ends, and each begins with its size.

#include <array>
#include <cstddef>
#include <cstdint>

namespace tensorc::python::xla {

inline constexpr int major_version = 0;
inline constexpr int minor_version = 3;  ///< The one that this file follows.

/// XLA refuses to allocate with any more.
inline constexpr std::size_t most_alignment = 16;

struct Status;
struct Context;

struct Extension {
  static constexpr int metadata = 1;

  std::size_t size;
  int kind;
  Extension* next;
};

template <typename Whole>
struct Header {
  std::size_t size = sizeof(Whole);
  Extension* extension = nullptr;
};

struct Version {
  Header<Version> header{};
  int major = major_version;
  int minor = minor_version;
};

/// What XLA asks of a handler when it is registered.
struct Metadata {
  std::size_t size;
  Version version;
  std::uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

enum class Code : int { invalid_argument = 3, resource_exhausted = 8, internal = 13 };  // NOLINT(*-enum-size)

struct NewStatus {
  Header<NewStatus> header{};
  const char* message;
  Code code;
};

struct OldStatus {
  Header<OldStatus> header{};
  Status* status;
};

template <typename Answer>
struct Question {
  Header<Question> header{};
  Context* context;
  Answer answer{};
};

struct Allocation {
  Header<Allocation> header{};
  Context* context;
  std::size_t bytes;
  std::size_t alignment;
  void* memory = nullptr;
};

struct Release {
  Header<Release> header{};
  Context* context;
  std::size_t bytes;
  void* memory;
};

struct Api {
  Header<Api> header;
  Version version;
  const void* internal;
  Status* (*create_status)(NewStatus*);
  const void* get_message;
  void (*destroy_status)(OldStatus*);
  const void* register_handler;
  Status* (*get_stream)(Question<void*>*);
  std::array<const void*, 4> types_and_state;
  Status* (*allocate)(Allocation*);
  Status* (*release)(Release*);
  std::array<const void*, 6> threads_futures_and_run;
  Status* (*get_device)(Question<std::int32_t>*);
};

struct Buffer {
  Header<Buffer> header;
  int type;
  void* data;
  std::int64_t rank;
  const std::int64_t* extents;
};

struct Buffers {
  Header<Buffers> header;
  std::int64_t count;
  const int* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  std::size_t length;
};

struct Attributes {
  static constexpr int text = 4;

  Header<Attributes> header;
  std::int64_t count;
  const int* kinds;
  const Text* const* names;
  const void* const* values;
};

struct CallFrame {
  Header<CallFrame> header;
  const Api* api;
  Context* context;
  int stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

}  // namespace tensorc::python::xla
