#define DOCTEST_CONFIG_IMPLEMENT
#include <cstdlib>

#include <doctest/doctest.h>

int main(int argc, char** argv) {
  // Tests count compilations, and must leave the user's cache alone.
  setenv("TENSORC_CACHE_DIR", "", 1);
  return doctest::Context(argc, argv).run();
}
