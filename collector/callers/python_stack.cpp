#include "callers/python_stack.h"

#include <dlfcn.h>

#include <codecvt>
#include <cstring>
#include <locale>

namespace gputime::callers {

// Offsets in CPython's structs, which its releases keep within a minor version.
struct Python::Layout {
  const char* version;
  int in_thread;   // of the newest frame, or of the struct that has it
  int in_between;  // in that struct, or -1
  int previous, code, instruction;
  int unit;  // the bytes for which `instruction` counts one; zero if it is a pointer
};

namespace {

constexpr size_t kMostFrames = 256;
// In any object, in a type, and in a string.
constexpr size_t kTypeAt = 8, kTypeSizeAt = 32, kMembersAt = 240, kHashAt = 24;

struct Member {
  const char* name;
  int type;
  size_t offset;
  int flags;
  const char* doc;
};

template <class Value = const char*>
Value at(const char* object, size_t offset) {
  return *reinterpret_cast<const Value*>(object + offset);
}

template <class Function>
bool bind(Function& function, const char* name) {
  return (function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name)));
}

}  // namespace

Python::Python() {
  static constexpr Layout kLayouts[] = {{"3.8.", 24, -1, 24, 32, 104, 1}, {"3.9.", 24, -1, 24, 32, 104, 1},
                                        {"3.10.", 24, -1, 24, 32, 96, 2}, {"3.11.", 56, 8, 48, 32, 56, 0},
                                        {"3.12.", 56, 0, 8, 0, 56, 0},    {"3.13.", 72, -1, 8, 0, 56, 0},
                                        {"3.14.", 72, -1, 8, 0, 56, 0}};
  const char* (*version)();
  const bool present = bind(version, "Py_GetVersion") && bind(code_type_, "PyCode_Type") &&
                       bind(is_initialized_, "Py_IsInitialized") &&
                       bind(thread_state_, "PyGILState_GetThisThreadState") &&
                       bind(line_at_, "PyCode_Addr2Line") && bind(length_, "PyUnicode_GetLength") &&
                       bind(character_, "PyUnicode_ReadChar");
  dlerror();
  if (!present) return;
  interpreter = reinterpret_cast<const void*>(line_at_);
  const std::string text = version();
  // Builds without a GIL have longer objects.
  const bool usual = text.find("free-thread") == text.npos && !dlsym(RTLD_DEFAULT, "_Py_PrintReferences");
  dlerror();
  for (const Layout& layout : kLayouts) {
    if (usual && text.rfind(layout.version, 0) == 0) layout_ = &layout;
  }
  if (!layout_) {
    unknown_version = text.substr(0, text.find(' ')) + (usual ? "" : " in this build");
    return;
  }
  bytecode_at_ = at<size_t>(code_type_, kTypeSizeAt);
  for (auto* member = at<const Member*>(code_type_, kMembersAt); member->name; member++) {
    const std::string_view name = member->name;
    if (name == "co_filename") file_at_ = member->offset;
    if (name == "co_firstlineno") first_line_at_ = member->offset;
    if (name == "co_qualname" || (name == "co_name" && !name_at_)) name_at_ = member->offset;
  }
}

void Python::read_frames(std::vector<Frame>& frames) const {
  frames.clear();
  const char* frame = layout_ && is_initialized_() ? thread_state_() : nullptr;
  if (frame) frame = at(frame, layout_->in_thread);
  if (frame && layout_->in_between >= 0) frame = at(frame, layout_->in_between);
  for (; frame && frames.size() < kMostFrames; frame = at(frame, layout_->previous)) {
    // From 3.14 the pointer has tags. Frames that stand for native code hold None.
    const auto* code = reinterpret_cast<const char*>(at<uintptr_t>(frame, layout_->code) & ~uintptr_t(7));
    if (!code || at(code, kTypeAt) != code_type_) continue;
    const int offset = layout_->unit ? at<int>(frame, layout_->instruction) * layout_->unit
                                     : at(frame, layout_->instruction) - (code + bytecode_at_);
    uint64_t key = mixed(uintptr_t(code), uint64_t(at<int>(code, first_line_at_)) << 32 | uint32_t(offset));
    for (const char* text : {at(code, file_at_), at(code, name_at_)})
      key = mixed(key, uintptr_t(text) ^ at<uint64_t>(text, kHashAt));
    frames.push_back({code, offset, key});
  }
}

Python::Line Python::line_of(const Frame& frame) const {
  return {text_of(at(frame.code, file_at_)), text_of(at(frame.code, name_at_)),
          line_at_(frame.code, frame.offset)};
}

std::string Python::text_of(const void* string) const {
  std::u32string text(length_(string), 0);
  for (size_t i = 0; i < text.size(); i++) text[i] = character_(string, i);
  return std::wstring_convert<std::codecvt_utf8<char32_t>, char32_t>("?").to_bytes(text);
}

}  // namespace gputime::callers
