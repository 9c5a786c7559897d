#include "compiler/compressed/search.hpp"

#include <bit>

#include "compiler/scatter/entries.hpp"

namespace tensorc::compiler {

ir::Scalar last_place_where(const Size& count, const std::function<ir::Scalar(const ir::Scalar& place)>& holds) {
  const DType dtype = counting_type(count);
  ir::Scalar found = ir::zero(dtype);
  for (auto step = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(upper_bound(count - 1))); step > 0;
       step /= 2) {
    const ir::Scalar probe =
        ir::binary(ir::Op::minimum, with_number(ir::Op::add, found, step), ir::size_value(count - 1, dtype));
    found = ir::select(holds(ir::cast(probe, DType::i64)), probe, found);
  }
  return ir::cast(found, DType::i64);
}

}  // namespace tensorc::compiler
