#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <unordered_map>
#include <utility>

#include "ir/digest.hpp"
#include "runtime/system/locks.hpp"

namespace tensorc::runtime {

/// Keeps the most recently used values, for several threads. An evicted value lives until its last user drops it.
template <typename Value>
class LruCache {
 public:
  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  /// Null if absent. Allocates nothing.
  std::shared_ptr<Value> find(const ir::Digest& key) {
    const auto lock = lock_of(this);
    return touch(key);
  }

  /// Returns `value`, or the one that another thread put there first.
  std::shared_ptr<Value> insert(const ir::Digest& key, const std::shared_ptr<Value>& value) {
    Entries outside = {{key, value}};  // Whatever ends up here is destroyed after the lock is released.
    const auto lock = lock_of(this);
    if (auto present = touch(key)) return present;
    places_.emplace(key, outside.begin());
    entries_.splice(entries_.begin(), outside);
    if (entries_.size() > capacity_) {
      places_.erase(entries_.back().first);
      outside.splice(outside.begin(), entries_, std::prev(entries_.end()));
    }
    return value;
  }

  void clear() {
    Entries outside;
    const auto lock = lock_of(this);
    places_.clear();
    outside.swap(entries_);
  }

  std::size_t size() const {
    const auto lock = lock_of(this);
    return entries_.size();
  }

 private:
  using Entries = std::list<std::pair<ir::Digest, std::shared_ptr<Value>>>;

  std::shared_ptr<Value> touch(const ir::Digest& key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  std::size_t capacity_;
  Entries entries_;  ///< The most recent first.
  std::unordered_map<ir::Digest, typename Entries::iterator, ir::DigestHash> places_;
};

}  // namespace tensorc::runtime
