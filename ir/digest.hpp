#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>

namespace tensorc::ir {

/// A 128-bit hash of some content, wide enough to stand for it: equal digests are taken to mean equal content.
/// This gives IR nodes constant-time equality and a fixed order without a table that interns them.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  friend auto operator<=>(const Digest&, const Digest&) = default;
};

Digest digest_of(std::string_view bytes);

/// Collects fields, then digests them.
class Hasher {
 public:
  template <typename Field>
    requires std::has_unique_object_representations_v<Field>
  Hasher& operator<<(const Field& field) {
    bytes_.append(reinterpret_cast<const char*>(&field), sizeof(Field));
    return *this;
  }

  Digest digest() const { return digest_of(bytes_); }

 private:
  std::string bytes_;
};

/// Hashes a digest, or anything that has one.
struct DigestHash {
  std::size_t operator()(const Digest& digest) const { return digest.low; }

  template <typename Node>
  std::size_t operator()(const Node& node) const {
    return node.digest().low;
  }
};

template <typename Node, typename Value>
using NodeMap = std::unordered_map<Node, Value, DigestHash>;

template <typename Node>
using NodeSet = std::unordered_set<Node, DigestHash>;

}  // namespace tensorc::ir
