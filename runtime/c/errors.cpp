#include "runtime/c/errors.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "compiler/parse/source.hpp"
#include "ir/fail.hpp"

namespace tensorc::runtime::c {
namespace {

constexpr std::array<std::pair<tensorc_status, Error::Kind>, 4> statuses{{
    {TENSORC_INVALID, Error::Kind::invalid},
    {TENSORC_UNAVAILABLE, Error::Kind::unavailable},
    {TENSORC_OUT_OF_MEMORY, Error::Kind::out_of_memory},
    {TENSORC_INTERNAL, Error::Kind::internal},
}};

/// Not strings: those would be gone by the time that `exit` calls its handlers, and need memory when there is none.
struct ErrorTexts {
  std::array<char, 8192> message;
  std::array<char, 8192> cause;
  std::array<char, 64> op;
};

thread_local ErrorTexts error_texts{};
thread_local tensorc_error last_error{TENSORC_OK, "", "", "", 0, 0, 0};

/// Copies as much as fits.
template <std::size_t capacity>
const char* kept_in(std::array<char, capacity>& buffer, std::string_view text) {
  std::size_t length = std::min(text.size(), capacity - 1);
  // Never cut within a character of UTF-8.
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  *std::copy_n(text.begin(), length, buffer.begin()) = '\0';
  return buffer.data();
}

void report(tensorc_status status, std::string_view message) {
  const char* const kept = kept_in(error_texts.message, message);
  last_error = {status, kept, kept, "", 0, 0, 0};
}

void report(const Error& error) {
  const auto* const found = std::ranges::find(statuses, error.kind(), &decltype(statuses)::value_type::second);
  report(found == statuses.end() ? TENSORC_INTERNAL : found->first, error.what());
}

}  // namespace

Error::Kind kind_of_status(tensorc_status status) {
  const auto* const found = std::ranges::find(statuses, status, &decltype(statuses)::value_type::first);
  if (found == statuses.end()) fail("{} is not the status of a failure", status);
  return found->second;
}

tensorc_status report_exception() noexcept {
  try {
    throw;
  } catch (const compiler::SourceError& error) {
    report(error);
    last_error.cause = kept_in(error_texts.cause, error.cause());
    last_error.line = error.position().line;
    last_error.column = error.position().column;
    last_error.length = error.position().length;
  } catch (const OpError& error) {
    report(error);
    last_error.op = kept_in(error_texts.op, error.op());
  } catch (const Error& error) {
    report(error);
  } catch (const std::bad_alloc&) {
    report(TENSORC_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    report(TENSORC_INTERNAL, error.what());
  } catch (...) {
    report(TENSORC_INTERNAL, "an exception of unknown type");
  }
  return last_error.status;
}

}  // namespace tensorc::runtime::c

const char* tensorc_last_error() { return tensorc::runtime::c::last_error.message; }

const tensorc_error* tensorc_last_error_info() { return &tensorc::runtime::c::last_error; }
