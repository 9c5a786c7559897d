// An exported function as one module of LLVM IR: the kernels, a function for each step, and the entry point.

#include <set>
#include <sstream>

#include <fmt/format.h>

#include "compiler/emit/emit.hpp"
#include "compiler/emit/export.hpp"
#include "ir/fail.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

constexpr int cblas_row_major = 101;

int cblas_form(const Matrix& matrix) {
  if (matrix.form == Matrix::Form::plain) return 111;
  return matrix.form == Matrix::Form::transposed ? 112 : 113;
}

std::string_view cblas_gemm(DType dtype) {
  switch (dtype) {
    case DType::f32: return "cblas_sgemm";
    case DType::f64: return "cblas_dgemm";
    case DType::c64: return "cblas_cgemm";
    case DType::c128: return "cblas_zgemm";
    default: bug("BLAS has no product of {}", name_of(dtype));
  }
}

class Module {
 public:
  explicit Module(const Export& function) : function_(function), plan_(function.plan) {
    for (std::size_t n = 0; n < plan_.inputs.size() + plan_.outputs.size(); ++n) {
      tensors_ += fmt::format("ptr %base{}, ", n);
    }
    workspace_ = fmt::format("%base{}", parameter_of(plan_, {.base = Address::Base::workspace}));
  }

  std::string text() && {
    for (std::size_t n = 0; n < plan_.kernels.size(); ++n) add_kernel(n);
    for (std::size_t n = 0; n < plan_.steps.size(); ++n) {
      line("define internal i32 @{}.step{}({}ptr {}) nounwind {{\nentry:", function_.name, n, tensors_, workspace_);
      visit_exported([this](const auto& action) { this->take(action); }, plan_.steps[n]);
      line("  ret i32 0\n}}");
    }
    add_entry();
    return fmt::format("target triple = \"{}\"\n{}{}{}\n", function_.target.triple, constants_, text_,
                       fmt::join(declarations_, "\n"));
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  /// Writes an instruction, and returns the name of its value.
  template <typename... Args>
  std::string value(fmt::format_string<Args...> format, Args&&... args) {
    std::string name = fmt::format("%v{}", names_++);
    line("  {} = {}", name, fmt::format(format, std::forward<Args>(args)...));
    return name;
  }

  template <typename Values>
  std::string constant(std::string_view type, const Values& values) {
    std::vector<std::string> typed;
    for (const auto each : values) typed.push_back(fmt::format("{} {}", type, each));
    std::string name = fmt::format("@{}.constant{}", function_.name, names_++);
    constants_ += fmt::format("{} = private constant [{} x {}] [{}], align 16\n", name, typed.size(), type,
                              fmt::join(typed, ", "));
    return name;
  }

  std::string at(const Address& address) {
    return value("getelementptr i8, ptr %base{}, i64 {}", parameter_of(plan_, address), address.offset);
  }

  /// Takes in a kernel's own module, hiding its entry point, and declaring each function only once.
  void add_kernel(std::size_t n) {
    constexpr std::string_view visible = "define void ";
    std::istringstream source(emit_llvm(plan_.kernels[n], function_.target, kernel_symbol(function_.name, n)));
    for (std::string each; std::getline(source, each);) {
      if (each.starts_with("declare ")) {
        declarations_.insert(each);
      } else if (each.starts_with(visible)) {
        line("define internal void {}", each.substr(visible.size()));
      } else if (!each.starts_with("target ")) {
        line("{}", each);
      }
    }
  }

  void add_entry() {
    line("define i32 @{}({}ptr %workspace) nounwind {{\nentry:", function_.name, tensors_);
    const std::string negated = value("sub i64 0, {}", value("ptrtoint ptr %workspace to i64"));
    line("  {} = getelementptr i8, ptr %workspace, i64 {}", workspace_,
         value("and i64 {}, {}", negated, workspace_alignment - 1));
    for (std::size_t n = 0; n < plan_.steps.size(); ++n) {
      return_unless_zero(value("call i32 @{}.step{}({}ptr {})", function_.name, n, tensors_, workspace_));
    }
    line("  ret i32 0\n}}");
  }

  void return_unless_zero(const std::string& word) {
    const std::string is_zero = value("icmp eq i32 {}, 0", word);
    line("  br i1 {0}, label %good{1}, label %bad{1}\nbad{1}:\n  ret i32 {2}\ngood{1}:", is_zero, names_++,
         bad_data_status);
  }

  void take(const Check& check) { return_unless_zero(value("load i32, ptr {}", at(check.address))); }

  void take(const Launch& launch) {
    const std::string arguments = value("alloca ptr, i64 {}", launch.arguments.size());
    for (std::size_t n = 0; n < launch.arguments.size(); ++n) {
      const std::string slot = value("getelementptr ptr, ptr {}, i64 {}", arguments, n);
      line("  store ptr {}, ptr {}", at(launch.arguments[n]), slot);
    }
    line("  call void @{}(ptr {}, ptr {}, i64 0, i64 {})", kernel_symbol(function_.name, launch.kernel), arguments,
         constant("i64", launch.sizes), launch.blocks);
  }

  void take(const Fill& fill) {
    declarations_.insert("declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)");
    line("  call void @llvm.memset.p0.i64(ptr {}, i8 0, i64 {}, i1 false)", at(fill.address), fill.bytes);
  }

  /// One loop over all products of the batch.
  void take(const Gemm& gemm) {
    // CBLAS takes a real scale by value, and a complex one by address.
    const bool by_address = ir::is_complex(gemm.dtype);
    const std::string_view scale_type = by_address ? "ptr" : (gemm.dtype == DType::f32 ? "float" : "double");
    const std::string scales = gemm.scales ? at(*gemm.scales) : constant("i8", scale_bytes(gemm));
    const auto scale = [&](int n) {
      const std::string address = value("getelementptr i8, ptr {}, i64 {}", scales, n * size_of(gemm.dtype));
      return fmt::format("{} {}", scale_type, by_address ? address : value("load {}, ptr {}", scale_type, address));
    };
    const std::string alpha = scale(0);
    const std::string beta = scale(1);

    line("  br label %loop\nloop:\n  %product = phi i64 [0, %entry], [%next, %loop]");
    const std::string a = member(gemm, gemm.a, &BatchAxis::a);
    const std::string b = member(gemm, gemm.b, &BatchAxis::b);
    const std::string c = member(gemm, gemm.c, &BatchAxis::c);
    declarations_.insert(
        fmt::format("declare void @{0}(i32, i32, i32, i32, i32, i32, {1}, ptr, i32, ptr, i32, {1}, ptr, i32)",
                    cblas_gemm(gemm.dtype), scale_type));
    line("  call void @{}(i32 {}, i32 {}, i32 {}, i32 {}, i32 {}, i32 {}, {}, {}, {}, {}, {})", cblas_gemm(gemm.dtype),
         cblas_row_major, cblas_form(gemm.a), cblas_form(gemm.b), gemm.m, gemm.n, gemm.k, alpha, a, b, beta, c);
    std::int64_t products = 1;
    for (const BatchAxis& axis : gemm.batch) products *= axis.count;
    line("  %next = add i64 %product, 1");
    line("  br i1 {}, label %loop, label %done\ndone:", value("icmp ult i64 %next, {}", products));
  }

  /// The pointer and leading dimension of a matrix in product number %product.
  std::string member(const Gemm& gemm, const Matrix& matrix, std::int64_t BatchAxis::* stride) {
    std::string pointer = at(matrix.address);
    std::string rest = "%product";
    for (auto axis = gemm.batch.rbegin(); axis != gemm.batch.rend(); ++axis) {
      const std::string position = value("urem i64 {}, {}", rest, axis->count);
      const std::string offset = value("mul i64 {}, {}", position, (*axis).*stride * size_of(gemm.dtype));
      pointer = value("getelementptr i8, ptr {}, i64 {}", pointer, offset);
      rest = value("udiv i64 {}, {}", rest, axis->count);
    }
    return fmt::format("ptr {}, i32 {}", pointer, matrix.leading);
  }

  const Export& function_;
  const Plan& plan_;
  std::string tensors_;    ///< The parameters before the workspace, each with its comma.
  std::string workspace_;  ///< Once aligned.
  std::string constants_;
  std::string text_;
  std::set<std::string> declarations_;
  int names_ = 0;
};

}  // namespace

std::string export_llvm(const Export& function) { return Module(function).text(); }

}  // namespace tensorc::compiler
