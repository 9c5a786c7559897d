#pragma once

// Tensors are equal when their content is, but a derivative tells one use of a value from another. While a program is
// traced, marks keep such uses apart.

#include "ir/tensor/program.hpp"

namespace tensorc::kernels::derivative {

/// A copy that is equal to no other tensor.
ir::Definition distinct(const ir::Definition& tensor);

/// A copy through which no derivative passes.
ir::Definition stopped(const ir::Definition& tensor);
bool is_stopped(const ir::Definition& tensor);

/// A copy whose equal extrema do not share a derivative: the first takes all of it.
ir::Definition favouring_first(const ir::Definition& tensor);
bool favours_first(const ir::Definition& tensor);

/// A copy of square matrices that counts as Hermitian: an element and its mirror image share their derivatives.
ir::Definition as_hermitian(const ir::Definition& tensor);
bool counts_as_hermitian(const ir::Definition& tensor);

/// A tensor that the rules have made on their way, and which is therefore none of the user's.
ir::Definition auxiliary(const ir::Definition& tensor);

/// The program as it would be had nothing been marked.
ir::Program without_marks(const ir::Program& program);

}  // namespace tensorc::kernels::derivative
