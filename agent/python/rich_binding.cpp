// Binds the encoders of agent/rich_formats.hpp. Many numbers cross as the bytes of an array of
// doubles, which Python can make with or without NumPy.
#include <span>

#include "agent/python/bindings.hpp"
#include "agent/rich_formats.hpp"

namespace waypost::python {
namespace {

/// The span points into `bytes`, whose contents Python aligns for any number.
std::span<const double> doubles_in(const nb::bytes& bytes) {
  return {static_cast<const double*>(bytes.data()), bytes.size() / sizeof(double)};
}

nb::bytes file_bytes(const std::string& file) { return nb::bytes(file.data(), file.size()); }

}  // namespace

void bind_rich_formats(nb::module_& module) {
  using agent::ConfusionLayout;
  using agent::Histogram;
  using agent::HistogramBins;
  using Classes = std::vector<std::int64_t>;

  nb::class_<HistogramBins>(module, "HistogramBins")
      .def(nb::init<>())
      .def_rw("start", &HistogramBins::start)
      .def_rw("stop", &HistogramBins::stop)
      .def_rw("step", &HistogramBins::factor)
      .def_rw("offset", &HistogramBins::offset);
  nb::class_<Histogram>(module, "Histogram")
      .def(nb::init<const HistogramBins&>())
      .def("add", [](Histogram& self, const nb::bytes& values) { self.add(doubles_in(values)); })
      .def("is_empty", &Histogram::is_empty)
      .def("file", [](const Histogram& self) { return file_bytes(self.file()); });
  nb::class_<ConfusionLayout>(module, "ConfusionLayout")
      .def(nb::init<>())
      .def_rw("labels", &ConfusionLayout::labels)
      .def_rw("title", &ConfusionLayout::title)
      .def_rw("row_label", &ConfusionLayout::row_label)
      .def_rw("column_label", &ConfusionLayout::column_label)
      .def_rw("examples_max", &ConfusionLayout::examples_max)
      .def_rw("classes_max", &ConfusionLayout::classes_max)
      .def_rw("selected", &ConfusionLayout::selected)
      .def("file_of_classes",
           [](const ConfusionLayout& self, const Classes& actual, const Classes& predicted) {
             return file_bytes(agent::confusion_file(actual, predicted, self));
           })
      .def("file_of_matrix",
           [](const ConfusionLayout& self, const std::vector<std::vector<double>>& matrix) {
             return file_bytes(agent::confusion_file(matrix, self));
           });

  module.def("sampling_stride", agent::sampling_stride);
  module.def("curve_file", [](const nb::bytes& x, const nb::bytes& y, std::string_view name) {
    return file_bytes(agent::curve_file(doubles_in(x), doubles_in(y), name));
  });
  module.def("table_file", [](const std::vector<std::vector<std::string>>& rows, char delimiter) {
    return file_bytes(agent::table_file(rows, delimiter));
  });
  module.def("wav_file", [](const nb::bytes& samples, std::int64_t sample_rate,
                            std::int64_t channels, double full_scale) {
    return file_bytes(agent::wav_file(doubles_in(samples), sample_rate, channels, full_scale));
  });
}

}  // namespace waypost::python
