// A saved record as Python holds it: a dict from each field's name to an array or a list of texts.
#pragma once

#include "bindings/gil.hpp"
#include "bindings/values.hpp"
#include "online/archive.hpp"

namespace lmcts::online {

// Text is UTF-8 that may hold lone surrogates, as Python's may.
inline std::string utf8(py::handle text) {
  PyObject* bytes = PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogatepass");
  if (!bytes) throw py::error_already_set();
  return py::reinterpret_steal<py::bytes>(bytes);
}

// A text, or a column's name, which may be an integer.
inline std::string from_name(py::handle name) {
  return PyLong_Check(name.ptr()) ? kIntegerName + utf8(py::str(name)) : utf8(name);
}

inline py::object to_name(std::string_view name) {
  if (name.starts_with(kIntegerName)) return py::int_(py::str(name.substr(1)));
  PyObject* text = PyUnicode_DecodeUTF8(name.data(), std::ssize(name), "surrogatepass");
  if (!text) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(text);
}

template <class Object>
py::dict save(Object& object) {
  const Record record = Archive::save(object);
  py::dict fields;
  for (const auto& [name, values] : record.doubles) {
    if (!values.empty()) fields[name.c_str()] = Array<double>(ssize(values), values.data());
  }
  for (const auto& [name, values] : record.floats) {
    if (!values.empty()) fields[name.c_str()] = Array<float>(ssize(values), values.data());
  }
  for (const auto& [name, values] : record.texts) {
    py::list texts;
    for (const std::string& value : values) texts.append(to_name(value));
    if (!values.empty()) fields[name.c_str()] = texts;
  }
  return fields;
}

template <class Object>
Object restored(Object blank, const py::dict& fields) {
  Record record;
  for (const auto [key, value] : fields) {
    const std::string name = utf8(key);
    if (py::isinstance<py::list>(value)) {
      for (const py::handle text : value) record.texts[name].push_back(from_name(text));
    } else if (py::isinstance<py::array_t<float>>(value)) {
      const Array<float> array(py::reinterpret_borrow<py::object>(value));
      record.floats[name].assign(array.data(), array.data() + array.size());
    } else {
      const Array<double> array(py::reinterpret_borrow<py::object>(value));
      record.doubles[name].assign(array.data(), array.data() + array.size());
    }
  }
  without_gil([&] { Archive::restore(blank, std::move(record)); });
  return blank;
}

}  // namespace lmcts::online
