#pragma once

#include <string_view>

#include <tensorc/error.hpp>

/// Whether `action` throws an error whose message holds `expected`.
template <typename Action>
bool fails(std::string_view expected, const Action& action) {
  try {
    action();
  } catch (const tensorc::Error& error) {
    return std::string_view(error.what()).find(expected) != std::string_view::npos;
  }
  return false;
}
