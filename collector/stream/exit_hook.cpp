#include "stream/exit_hook.h"

#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <string_view>

namespace gputime {
namespace {

std::atomic<void (*)()> handler;

[[noreturn]] void hooked_exit(int status) {
  handler.load()();
  for (;;) syscall(SYS_exit_group, status);
}

struct Module {
  ElfW(Addr) base = 0, read_only_start = 0, read_only_end = 0;
  const ElfW(Sym) * symbols = nullptr;
  const char* names = nullptr;
};

// The slots are those of the module's global offset table, which may have been made read-only.
void redirect(const Module& module, ElfW(Addr) table, size_t table_bytes) {
  const auto* relocations = reinterpret_cast<const ElfW(Rela)*>(table);
  for (size_t i = 0; i < table_bytes / sizeof *relocations; i++) {
#if defined(__x86_64__)
    constexpr unsigned kCall = R_X86_64_JUMP_SLOT, kAddress = R_X86_64_GLOB_DAT;
#else
    constexpr unsigned kCall = R_AARCH64_JUMP_SLOT, kAddress = R_AARCH64_GLOB_DAT;
#endif
    const unsigned type = ELF64_R_TYPE(relocations[i].r_info);
    if (type != kCall && type != kAddress) continue;
    const char* name = module.names + module.symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
    if (name[0] != '_' || (name != std::string_view("_exit") && name != std::string_view("_Exit"))) continue;

    const ElfW(Addr) slot = module.base + relocations[i].r_offset, page_bytes = getpagesize();
    const ElfW(Addr) page = slot & ~(page_bytes - 1);
    const bool locked = slot >= module.read_only_start && page + page_bytes <= module.read_only_end;
    if (locked && mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ | PROT_WRITE) != 0) continue;
    __atomic_store_n(reinterpret_cast<void**>(slot), reinterpret_cast<void*>(hooked_exit), __ATOMIC_RELAXED);
    if (locked) mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ);
  }
}

int hook_module(dl_phdr_info* info, size_t, void*) {
  // Only the program and Python's library, which have finished loading. Another thread may be in the
  // middle of relocating any other module.
  const std::string_view path = info->dlpi_name;
  if (!path.empty() && path.find("/libpython") == path.npos) return 0;

  Module module;
  module.base = info->dlpi_addr;
  const ElfW(Dyn)* entry = nullptr;
  for (int i = 0; i < info->dlpi_phnum; i++) {
    const ElfW(Phdr) & segment = info->dlpi_phdr[i];
    const ElfW(Addr) start = module.base + segment.p_vaddr;
    // The loader relocates the addresses in a dynamic section only if it is writable.
    if (segment.p_type == PT_DYNAMIC && (segment.p_flags & PF_W))
      entry = reinterpret_cast<const ElfW(Dyn)*>(start);
    if (segment.p_type == PT_GNU_RELRO) {
      module.read_only_start = start;
      module.read_only_end = start + segment.p_memsz;
    }
  }
  ElfW(Addr) values[DT_NUM] = {};
  for (; entry && entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag < DT_NUM) values[entry->d_tag] = entry->d_un.d_ptr;
  }
  if (!values[DT_SYMTAB] || !values[DT_STRTAB]) return 0;
  module.symbols = reinterpret_cast<const ElfW(Sym)*>(values[DT_SYMTAB]);
  module.names = reinterpret_cast<const char*>(values[DT_STRTAB]);
  redirect(module, values[DT_JMPREL], values[DT_PLTRELSZ]);
  redirect(module, values[DT_RELA], values[DT_RELASZ]);
  return 0;
}

}  // namespace

void hook_immediate_exit(void (*before_exit)()) {
  handler = before_exit;
  dl_iterate_phdr(hook_module, nullptr);
}

}  // namespace gputime
