// Prints a product, and the message of a fault that the library throws.

#include <iostream>

#include <tensorc/tensorc.hpp>

namespace tc = tensorc;

int main() {
  const tc::Tensor a = tc::Tensor::from_values<float>({1, 2, 3, 4}, {2, 2});
  const auto f = tc::compile("tril(A) @ B");
  for (const float x : f(a, a).to_vector<float>()) std::cout << x << ' ';
  try {
    f(a);
  } catch (const tc::Error& error) {
    std::cout << error.what() << '\n';
  }
}
