// NVTX's way in: NVTX_INJECTION64_PATH loads the collector at a library's first NVTX call.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <codecvt>
#include <locale>
#include <set>

#include "ranges/ranges.h"
#include "stream/export.h"
#include "stream/recording.h"

namespace gputime::ranges {
namespace {

std::string_view text_of(const char* text, std::string&) { return text ? text : ""; }
std::string_view text_of(const wchar_t* text, std::string& room) {
  return room = text ? std::wstring_convert<std::codecvt_utf8<wchar_t>>("").to_bytes(text) : "";
}
std::string_view text_of(const nvtxEventAttributes_t* event, std::string& room) {
  if (!event) return "";
  if (event->messageType == NVTX_MESSAGE_TYPE_ASCII) return text_of(event->message.ascii, room);
  if (event->messageType == NVTX_MESSAGE_TYPE_UNICODE) return text_of(event->message.unicode, room);
  if (event->messageType != NVTX_MESSAGE_TYPE_REGISTERED || !event->message.registered) return "";
  return *reinterpret_cast<const std::string*>(event->message.registered);
}

struct Names {
  std::mutex mutex;
  std::set<std::string, std::less<>> all;
}* names = new Names;

// The handle of a domain, or of a registered string, is the address of its text.
template <class Name>
const std::string* handle_for(const Name* name) noexcept {
  std::string room;
  const std::string_view text = text_of(name, room);
  const std::lock_guard lock(names->mutex);
  const auto known = names->all.find(text);
  return &*(known != names->all.end() ? known : names->all.emplace(text).first);
}

template <class Name>
const std::string* register_string(Domain, const Name* name) {
  return handle_for(name);
}

template <class Name>
int push_in(Domain domain, const Name* name) {
  std::string room;
  return push(domain, text_of(name, room));
}

template <class Name>
nvtxRangeId_t start_in(Domain domain, const Name* name) {
  std::string room;
  return start(domain, text_of(name, room), false);
}

void end_in(Domain, nvtxRangeId_t range) { end(range); }

template <auto InDomain, class... Args>
auto in_default_domain(Args... args) {
  return InDomain(nullptr, args...);
}

}  // namespace

// Each library that includes NVTX's header calls this once, with tables of its own. So the hooks go in even
// if nothing is recorded yet.
GPUTIME_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* tables = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  if (!tables) return 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { names = new Names; });
  if (Recording::is_expected()) keep();
  const auto put = [&](NvtxCallbackModule module, unsigned id, auto* function) {
    NvtxFunctionTable table = nullptr;
    unsigned last = 0;
    if (tables->GetModuleFunctionTable(module, &table, &last) && id <= last && table[id])
      *table[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  };
  using Event = nvtxEventAttributes_t;
#define GPUTIME_PLAIN(call, ...) \
  put(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_##call, &in_default_domain<__VA_ARGS__>)
#define GPUTIME_DOMAIN(call, function) put(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_Domain##call, &function)
  GPUTIME_PLAIN(RangePushA, push_in<char>, const char*);
  GPUTIME_PLAIN(RangePushW, push_in<wchar_t>, const wchar_t*);
  GPUTIME_PLAIN(RangePushEx, push_in<Event>, const Event*);
  GPUTIME_PLAIN(RangePop, pop);
  GPUTIME_PLAIN(RangeStartA, start_in<char>, const char*);
  GPUTIME_PLAIN(RangeStartW, start_in<wchar_t>, const wchar_t*);
  GPUTIME_PLAIN(RangeStartEx, start_in<Event>, const Event*);
  GPUTIME_PLAIN(RangeEnd, end_in, nvtxRangeId_t);
  GPUTIME_DOMAIN(RangePushEx, push_in<Event>);
  GPUTIME_DOMAIN(RangePop, pop);
  GPUTIME_DOMAIN(RangeStartEx, start_in<Event>);
  GPUTIME_DOMAIN(RangeEnd, end_in);
  GPUTIME_DOMAIN(RegisterStringA, register_string<char>);
  GPUTIME_DOMAIN(RegisterStringW, register_string<wchar_t>);
  GPUTIME_DOMAIN(CreateA, handle_for<char>);
  GPUTIME_DOMAIN(CreateW, handle_for<wchar_t>);
  return 1;
}

}  // namespace gputime::ranges
